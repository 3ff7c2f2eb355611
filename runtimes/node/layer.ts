import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as NodeServices from "@effect/platform-node/NodeServices"
import * as Layer from "effect/Layer"

/** undici, since it is faster than Node's `fetch`, and does not give up on an engine after 300 s. */
export const layer = Layer.merge(NodeServices.layer, NodeHttpClient.layerUndici)
