import * as Effect from "effect/Effect"
import { RunFailed } from "../../core/errors.ts"
import { clearMachine, providerNamed } from "../sandboxes.ts"
import type { Command } from "./command.ts"
import { clusterFlags, sandboxSettings } from "./sandbox-flags.ts"
import { SYNOPSES } from "./synopses.ts"

export const clean: Command = {
  ...SYNOPSES.clean,
  flags: {
    sandbox: { takes: "KIND", help: "kubernetes or ray, to clean that cluster as well as this machine" },
    ...clusterFlags,
    json: { help: "Print what was removed as JSON" },
  },
  run: Effect.fnUntraced(function* (_, values, print) {
    const settings = yield* sandboxSettings(values)
    const named = yield* providerNamed(settings.sandbox)
    const lists = yield* Effect.mapError(
      Effect.all([clearMachine, named?.clear?.(settings) ?? Effect.succeed([])]),
      ({ message }) => new RunFailed({ message }),
    )
    const removed = lists.flat()
    const lines = removed.map((what) => `Removed ${what}`).join("\n")
    yield* print(values.json ? JSON.stringify({ removed }) : lines || "Nothing was left behind.")
  }),
}
