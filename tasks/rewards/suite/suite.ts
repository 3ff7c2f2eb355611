/** `suite`: runs a test suite in the sandbox's twin, and compares each test's status with what is expected of it. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { describeExit, runCommand } from "../../../core/environment/command.ts"
import type { Command, Workplace } from "../../../core/environment/sandbox.ts"
import { closedObject } from "../../../core/problems.ts"
import { commonFields, type Evaluator } from "../../../core/task/evaluators/evaluator.ts"
import { Argv, Files, staysInside, Text } from "../../../core/task/fields.ts"
import { asEvaluatorFault } from "../verdicts.ts"
import { makeCanary } from "./canary.ts"
import { equalStatuses, listsPass, namedLike } from "./expectations.ts"
import { readJunit, readLog, SUMMARY } from "./reports.ts"

const REPORT_CHARACTERS = 2 ** 24

/** Datasets hold their maps and lists as JSON in a string. */
function parsedIfJson(value: unknown): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value) : value
  } catch {
    return value
  }
}

const Statuses = z.record(z.string(), z.enum(["PASSED", "FAILED", "ERROR"]), {
  error: "must be a map from each test's name to its status.",
})

const Names = z.preprocess(parsedIfJson, z.array(Text, { error: "must be a list of tests' names." }))

const InWork = z.string().refine(staysInside, "must be a path inside the work folder.")

const Options = closedObject({
  type: z.literal("suite"),
  ...commonFields,
  run: Argv,
  files: Files.optional(),
  remove: z.array(InWork).default([]),
  junit: InWork.optional(),
  canary: InWork.optional(),
  equals: z.preprocess(parsedIfJson, Statuses).optional(),
  failToPass: Names.optional(),
  passToPass: Names.optional(),
  partial: z.boolean().default(false),
}).superRefine(({ equals, failToPass, passToPass }, context) => {
  const refuse = (message: string, key: string) => context.addIssue({ code: "custom", message, path: [key] })
  if (!equals === !failToPass) refuse("give either this or `failToPass`.", "equals")
  else if (equals && passToPass) refuse("goes with `failToPass`, not with `equals`.", "passToPass")
  else if (failToPass?.length === 0) refuse("is empty, so doing nothing would pass.", "failToPass")
  else if (equals && !Object.values(equals).includes("PASSED")) refuse("expects no test to pass.", "equals")
})

/** Also gives all that it printed from `start` on, unless that is too much. A mere tail could be filled by a forger. */
const runAndKeep = Effect.fnUntraced(function* (place: Workplace, command: Command, start: string) {
  const decoder = new TextDecoder()
  let [kept, found] = ["", false]
  const keep = (bytes: Uint8Array) =>
    Effect.sync(() => {
      if (kept.length <= REPORT_CHARACTERS) kept += decoder.decode(bytes, { stream: true })
      found ||= kept.includes(start)
      if (!found) kept = kept.slice(-start.length)
    })
  const exec = () =>
    Effect.map(place.exec(command), (process) => ({ ...process, stdout: Stream.tap(process.stdout, keep) }))
  const result = yield* runCommand({ exec }, command)
  return { ...result, kept: kept.length > REPORT_CHARACTERS ? undefined : kept }
})

const nothing = (reason: string) => ({ score: 0, reason })

const judge = Effect.fnUntraced(function* (place: Workplace, options: z.output<typeof Options>) {
  const { run, files, junit, equals, failToPass = [], passToPass = [] } = options
  const stale = [...options.remove, ...(junit ? [junit] : [])]
  const removed = stale.length > 0 ? yield* runCommand(place, { argv: ["rm", "-rf", "--", ...stale] }) : undefined
  if (removed?.code) return nothing(`rm ${describeExit(removed)}`)
  if (files !== undefined) yield* place.writeFiles(files)
  const canary = options.canary ? makeCanary() : undefined
  if (canary) yield* place.writeFiles({ [`${options.canary}/${canary.name}`]: canary.source })

  const ran = yield* runAndKeep(place, { argv: run, author: "task" }, SUMMARY)
  const { kept } = junit ? yield* runAndKeep(place, { argv: ["cat", "--", junit] }, "") : ran
  if (kept === undefined) return nothing(`the report has over ${REPORT_CHARACTERS} characters`)
  const report = kept === "" ? [] : junit ? readJunit(kept) : readLog(kept)
  if (typeof report === "string") return nothing(report)
  if (report.length === 0) {
    const ends = { code: ran.code, stdout: ran.stdout.slice(-400), stderr: ran.stderr.slice(-400) }
    return nothing(`no test ran, and the command ${describeExit(ends)}`)
  }

  const results = canary?.vouchFor(report) ?? report
  if (typeof results === "string") return nothing(`${results}; it begins ${report[0]?.toReversed().join(" ")}`)
  const named = junit ? results : namedLike(equals ? Object.keys(equals) : [...failToPass, ...passToPass], results)
  const { score, reason } = equals ? equalStatuses(equals, named) : listsPass(failToPass, passToPass, named)
  return { score: options.partial ? score : Math.floor(score), reason }
})

export const suite = Options.transform((options): Evaluator => {
  const { type, name, weight, seconds, run, files } = options
  return {
    ...{ type, name, weight, seconds, files },
    argv: run,
    runsCode: "environment",
    judge: ({ lease }) =>
      Effect.catchTags(
        Effect.flatMap(lease.workplace, (place) => judge(place, options)),
        {
          Fault: asEvaluatorFault,
          // The agent may have left something in the way.
          FilesRefused: ({ message }) => Effect.succeed(nothing(message)),
        },
      ),
  }
})
