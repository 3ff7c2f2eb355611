/** Files, processes and HTTP from whichever runtime this is. */
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import type { HttpClient } from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"

export type Platform = FileSystem | ChildProcessSpawner | HttpClient

function load(): Promise<{ layer: Layer.Layer<Platform> }> {
  if ("Bun" in globalThis) return import("./bun/layer.ts")
  return "Deno" in globalThis ? import("./deno/layer.ts") : import("./node/layer.ts")
}

export const platform: Layer.Layer<Platform> = Layer.unwrap(Effect.map(Effect.promise(load), ({ layer }) => layer))
