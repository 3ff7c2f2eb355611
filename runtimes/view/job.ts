/** Serves the dashboard for as long as the scope lasts. */
import * as Effect from "effect/Effect"
import { dashboardApp } from "../../core/http/dashboard/app.ts"
import { pageFiles } from "../dashboard/assets.ts"
import { listen } from "../listen.ts"
import { openShelf } from "./shelf.ts"

/** Gives the page's address, and how many runs there are so far. */
export const serveDashboard = Effect.fnUntraced(function* (folders: ReadonlyArray<string>, host: string, port: number) {
  const shelf = yield* openShelf(folders)
  const address = yield* listen(dashboardApp(shelf, yield* pageFiles), host, port)
  return { url: `${address}/`, runs: shelf.size }
})
