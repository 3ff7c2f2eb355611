/** Serves a `site` on loopback, to episodes' proxies. */
import { createServer } from "node:http"
import * as Effect from "effect/Effect"
import type { Commons } from "../../../core/tools/commons.ts"
import { fromSite, SITE } from "../site.ts"
import { listenOnLoopback } from "./loopback.ts"

const serve = Effect.fnUntraced(function* (folder: string) {
  const server = createServer(async ({ headers: { host }, url = "" }, response) => {
    // A page in the user's own browser cannot send this name here.
    if (host !== SITE.host) return void response.writeHead(403).end()
    const { status, headers, bytes } = await fromSite(folder, url.split("?")[0] ?? "")
    response.writeHead(status, headers).end(bytes)
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => server.closeAllConnections()))
  return yield* listenOnLoopback(server, "The browser's site")
})

/** Gives its port. */
export const sharedSite = (commons: Commons["Service"], folder: string) =>
  commons.shared(`text_browser site ${folder}`, serve(folder))
