/** `tests`: runs the Python program in the answer against tests that it can neither read nor report on. */
import { availableParallelism } from "node:os"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as z from "zod"
import type { Lease } from "../../../core/environment/lease.ts"
import { sandboxFor } from "../../../core/environment/needs.ts"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { closedObject } from "../../../core/problems.ts"
import { commonFields, type Evaluator } from "../../../core/task/evaluators/evaluator.ts"
import { sameOutput } from "../../tools/python/same-output.ts"
import { errorsOf, snippetOptions, snippetsFor } from "../../tools/python/snippets.ts"
import { head } from "../../tools/text.ts"
import { makeCrew } from "../../workers/crew.ts"
import { Extract, extractFrom } from "../extract.ts"
import { asEvaluatorFault } from "../verdicts.ts"
import { type Calling, type Exchange, HiddenTests } from "./hidden-tests.ts"
import { lastProgram, withoutThoughts } from "./program.ts"
import { Tally } from "./tally.ts"
import { brokenTests, runTrial, type Trial } from "./trial.ts"

const { seconds, python, memory, outputBytes } = snippetOptions
const SNIPPETS = z.object(snippetOptions).parse({})

/** Never the episode's own, where the agent may have left something running. */
const newSandbox = ({ commons, task, spec }: Lease, memory: number) =>
  Effect.flatMap(commons.sandboxes, (sandboxes) => sandboxes.open({ memory, ...sandboxFor(task, spec), beside: true }))

const byOutputs = Effect.fnUntraced(function* (
  lease: Lease,
  exchanges: ReadonlyArray<Exchange>,
  { program: code, ...limits }: Trial & { readonly outputBytes: number },
  tally: Tally,
) {
  const sandbox = Scope.provide(newSandbox(lease, limits.memory), yield* Effect.scope)
  // A forked sandbox would lack what the task asks for.
  const seat = { lease: () => lease, hasSandbox: lease.spec.sandbox !== undefined, sandbox }
  const { run } = yield* snippetsFor(seat, lease.commons, { ...SNIPPETS, ...limits })
  const shown = (text: string) => JSON.stringify(head(text.trim(), 200))
  tally.total = exchanges.length
  for (const { input, output } of exchanges) {
    const stdin = input.endsWith("\n") ? input : `${input}\n`
    const ran = yield* run({ code, stdin, seconds: limits.seconds, preamble: false })
    const crash = errorsOf(ran, limits).trim().split("\n").at(-1) || `it exited with code ${ran.end}`
    const wrong = sameOutput(ran.stdout, output) ? "" : `expected ${shown(output)}, got ${shown(ran.stdout)}`
    tally.add({ failure: ran.end === 0 ? wrong : crash, lost: typeof ran.end === "string" })
    if (tally.isOver) return
  }
}, Effect.scoped)

/** A crew with no workers: it lets a few trials run at once, and more while those are held up. */
const turns = makeCrew(Effect.void, { few: availableParallelism(), most: 4 * availableParallelism() })

const byCalls = Effect.fnUntraced(function* (lease: Lease, hidden: Calling, trial: Trial, tally: Tally) {
  const inTurn = yield* lease.commons.shared("tests turns", turns)
  do {
    const unloaded = yield* inTurn(() => runTrial(newSandbox(lease, trial.memory), hidden, trial, tally))
    if (unloaded !== undefined) return tally.add({ failure: `the program did not load: ${unloaded}` })
  } while (!tally.isOver)
})

function programIn(answer: string, extract: Extract | "block"): string | undefined {
  if (extract === "whole") return answer
  const said = withoutThoughts(answer)
  if (extract === "block") return lastProgram(said)
  const part = extractFrom(said, extract)
  return part && (lastProgram(part) ?? part)
}

export const tests = closedObject({
  type: z.literal("tests"),
  ...commonFields,
  seconds,
  tests: HiddenTests,
  partial: z.boolean().default(false),
  extract: z.union([z.literal("block"), Extract], { error: "must be block, whole or { tag: NAME }." }).default("block"),
  python,
  memory,
  outputBytes,
}).transform(
  ({ tests: hidden, partial, extract, python, memory, outputBytes, ...common }): Evaluator => ({
    ...common,
    runsCode: "anywhere",
    judge: Effect.fnUntraced(
      function* ({ lease, answer }) {
        const program = programIn(answer, extract)
        if (!program?.trim()) return { score: 0, reason: "there is no Python program" }
        const trial = { program, python, memory, seconds: common.seconds }
        const tally = new Tally(partial)
        if ("exchanges" in hidden) yield* byOutputs(lease, hidden.exchanges, { ...trial, outputBytes }, tally)
        else yield* byCalls(lease, hidden, trial, tally)
        return tally.judgement ?? (yield* brokenTests("none of them uses the program."))
      },
      Effect.mapError(asEvaluatorFault),
      // Each test has its own time, and a right program is not to fail for how many there are.
      offTheClock,
    ),
  }),
)
