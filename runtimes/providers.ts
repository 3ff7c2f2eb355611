/** The providers that settings choose among. A new one is one line here. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Sandboxes } from "../core/environment/sandbox.ts"
import type { Engine } from "../core/episode/engine.ts"
import { BadInput, type Fault, RunFailed } from "../core/errors.ts"
import { suggest } from "../core/problems.ts"
import { notify } from "../core/progress.ts"
import type { Settings } from "../core/run/settings.ts"
import { localEngine } from "../providers/engines/local.ts"
import { startWorker } from "../providers/engines/local-worker.ts"
import { openaiEngine } from "../providers/engines/openai.ts"
import { vllmEngine } from "../providers/engines/vllm.ts"
import { bubblewrapSandboxes } from "../providers/sandboxes/bubblewrap.ts"
import { processSandboxes } from "../providers/sandboxes/process.ts"
import type { Platform } from "./platform.ts"

type Needs = Platform | Scope.Scope

const engines: Record<string, (settings: Settings) => Effect.Effect<Engine["Service"], BadInput | RunFailed, Needs>> = {
  local: (settings) => Effect.flatMap(startWorker(settings, false), localEngine),
  vllm: vllmEngine,
  openai: openaiEngine,
}

const sandboxes: Record<string, Effect.Effect<Sandboxes["Service"], Fault, Needs>> = {
  bubblewrap: bubblewrapSandboxes,
  process: processSandboxes,
}

function choose<A>(flag: string, table: Record<string, A>, kind: string): Effect.Effect<A, BadInput> {
  const chosen = Object.hasOwn(table, kind) ? table[kind] : undefined
  if (chosen) return Effect.succeed(chosen)
  return new BadInput({ message: `--${flag}: unknown ${flag} "${kind}".${suggest(kind, Object.keys(table))}` })
}

export const openEngine = Effect.fnUntraced(function* (settings: Settings) {
  const open = yield* choose("engine", engines, settings.engine)
  return yield* open(settings)
})

/** With no kind named: bubblewrap where it works, and else `process`, with a warning. */
export const openSandboxes = (kind?: string) =>
  (kind === undefined
    ? Effect.catch(bubblewrapSandboxes, ({ message }) =>
        Effect.andThen(
          notify(
            `Warning: episodes run unconfined, as plain processes, since bubblewrap does not work (${oneLine(message)}).`,
          ),
          processSandboxes,
        ),
      )
    : Effect.flatten(choose("sandbox", sandboxes, kind))
  ).pipe(
    Effect.mapError((error) =>
      error._tag === "Fault" ? new RunFailed({ message: `The sandbox does not work here: ${error.message}` }) : error,
    ),
  )

const oneLine = (text: string): string => text.replace(/\s+/g, " ")
