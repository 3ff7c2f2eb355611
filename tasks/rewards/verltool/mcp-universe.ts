/** `mcp_universe_eval`: the share that pass of the evaluators in the MCP-Universe task that a row names. */
import { readFileSync, statSync } from "node:fs"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import { describe } from "../../../core/errors.ts"
import type { Evaluator, Work } from "../../../core/task/evaluators/evaluator.ts"
import { attempt } from "../../../providers/sandboxes/host-paths.ts"
import { readAs } from "../../rows/row-format.ts"
import { chain } from "../chain/chain.ts"
import { dumps, loads } from "../chain/values.ts"
import { answersIn, byText, rowScorer, said, using } from "./row-scorer.ts"

const MOST_BYTES = 2 ** 24

const TaskFile = z.object({ evaluators: z.array(z.looseObject({})).min(1, "is empty, so no answer could pass.") })

function evaluatorsIn(path: string): Array<Evaluator> {
  const size = attempt(() => statSync(path).size)
  if (size === undefined) throw new Error(`there is no task file ${path}. Give \`configs_root\`.`)
  try {
    if (size > MOST_BYTES) throw new Error(`it has over ${MOST_BYTES} bytes.`)
    const { evaluators } = readAs(TaskFile, JSON.parse(readFileSync(path, "utf8")))
    return evaluators.map(({ func, op, value, op_args, desc }) =>
      using(chain, { type: "chain", func, op, value, op_args, desc }),
    )
  } catch (error) {
    throw new Error(`${path}: ${describe(error)}`)
  }
}

function answerOf(work: Work): string {
  const text = answersIn(said(work)).at(-1) || work.answer
  const value = attempt(() => loads(text))
  if (!Predicate.isObject(value) || !("answer" in value)) return text
  return typeof value.answer === "string" ? value.answer : dumps(value.answer)
}

export const mcpUniverseEval = rowScorer(
  "mcp_universe_eval",
  { configs_root: z.string().min(1).default(".") },
  ({ configs_root }, { extra: { task }, folder, truth, equals }) => {
    if (!task || equals !== undefined) {
      const trimmed = (work: Work) => answerOf(work).trim()
      return byText(truth, trimmed, (given, reference) => given === reference.trim())
    }
    const path = resolve(folder, configs_root, String(task))
    const all = evaluatorsIn(path)
    return {
      hidden: [path],
      secrets: all.flatMap(({ secrets = [] }) => secrets),
      check: (folder) =>
        all
          .flatMap(({ check }) => check?.(folder) ?? [])
          .map(({ message }) => ({ path: [], message: `${path}: ${message}` })),
      judge: Effect.fnUntraced(function* (work) {
        const answer = answerOf(work)
        const failed = (yield* Effect.forEach(all, ({ judge }) => judge({ ...work, answer }))).filter(
          ({ score }) => score < 1,
        )
        const passed = all.length - failed.length
        return {
          score: passed / all.length,
          reason: [`passed ${passed} of ${all.length}`, ...failed.map(({ reason }) => reason)].join("; "),
        }
      }),
    }
  },
)
