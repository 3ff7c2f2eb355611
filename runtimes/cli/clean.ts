import * as Effect from "effect/Effect"
import { RunFailed } from "../../core/errors.ts"
import { clearUnfinished } from "../../providers/host/installs.ts"
import { clearDocker } from "../../providers/sandboxes/docker/docker.ts"
import { clearAbandoned } from "../../providers/sandboxes/janitor.ts"
import type { Command } from "./command.ts"

export const clean: Command = {
  argument: "",
  summary: "Remove what dead runs left. A live run's sandboxes are never touched.",
  flags: { json: { help: "Print what was removed as JSON" } },
  run: Effect.fnUntraced(function* (_, values, print) {
    const lists = yield* Effect.mapError(
      Effect.all([clearAbandoned, clearDocker, clearUnfinished]),
      ({ message }) => new RunFailed({ message }),
    )
    const removed = lists.flat()
    const lines = removed.map((what) => `Removed ${what}`).join("\n")
    yield* print(values.json ? JSON.stringify({ removed }) : lines || "Nothing was left behind.")
  }),
}
