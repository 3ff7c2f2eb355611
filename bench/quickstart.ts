/** The quickstart's training, opened up so that a benchmark can alter one of its services. */
import * as Effect from "effect/Effect"
import { Progress } from "../core/progress.ts"
import type { SettingsInput } from "../core/run/settings.ts"
import { openTerminal } from "../runtimes/cli/terminal.ts"
import { prepareJob } from "../runtimes/input/prepare-job.ts"

export const quickstartWith = (value: SettingsInput) =>
  prepareJob("quickstart", { own: { value, locate: () => "options" } })

export const inTerminal = <A, E, R>(work: Effect.Effect<A, E, R>) =>
  Effect.scoped(Effect.flatMap(openTerminal, ({ onProgress }) => Effect.provideService(work, Progress, onProgress)))
