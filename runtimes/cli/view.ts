import * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import { serveDashboard } from "../view/job.ts"
import type { Command } from "./command.ts"
import { SYNOPSES } from "./synopses.ts"

const PORT = 8710

export const view: Command = {
  ...SYNOPSES.view,
  flags: {
    port: { takes: "N", help: `${PORT} by default; 0 takes any free one` },
    host: { takes: "ADDRESS", help: "127.0.0.1 by default. Any but loopback needs a token" },
    json: { help: "Print the address as JSON" },
  },
  run: Effect.fnUntraced(function* (first, { port = String(PORT), host = "127.0.0.1", json }, print, rest) {
    if (!/^\d+$/.test(port) || Number(port) > 65_535) {
      return yield* new BadInput({ message: `--port: must be a whole number from 0 to 65535, not "${port}".` })
    }
    const folders = first === undefined ? [] : [first, ...rest]
    const { url, runs } = yield* serveDashboard(folders, host, Number(port))
    if (runs === 0)
      yield* notify(`There is no run in ${folders.join(" or ") || "runs/"} yet. One is shown once it starts.`)
    if (process.env.TILTYARD_TOKEN) yield* notify("Add token/TOKEN/ to the address, with TILTYARD_TOKEN's value.")
    yield* print(json ? JSON.stringify({ url }) : `Showing ${runs} ${runs === 1 ? "run" : "runs"} at ${url}`)
    return yield* Effect.never
  }, Effect.scoped),
}
