import * as BunHttpClient from "@effect/platform-bun/BunHttpClient"
import * as BunServices from "@effect/platform-bun/BunServices"
import * as Layer from "effect/Layer"

/** Without `timeout: false`, Bun gives up on an engine after 300 s. */
const patient: RequestInit & { timeout: false } = { timeout: false }

export const layer = Layer.merge(
  BunServices.layer,
  Layer.provide(BunHttpClient.layer, Layer.succeed(BunHttpClient.RequestInit, patient)),
)
