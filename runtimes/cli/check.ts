import * as Effect from "effect/Effect"
import type { CheckReport } from "../../core/checking/check.ts"
import type { Finding } from "../../core/checking/findings.ts"
import { RunFailed } from "../../core/errors.ts"
import { checkJob } from "../check/job.ts"
import type { Command } from "./command.ts"
import { jobFromFlags } from "./flags.ts"
import { SYNOPSES } from "./synopses.ts"
import { taskFlags } from "./task-flags.ts"
import { plainText } from "./terminal.ts"

const flags: Command["flags"] = {
  task: { takes: "ID", help: "Check only this task, by its id or its row's number" },
  sample: { takes: "N", help: "How many tasks to check; 20 by default" },
  all: { help: "Check every task" },
  repeats: { takes: "N", help: "How often each is played, with the solution and with nothing; 3 by default" },
  context: { takes: "N", help: "The model's context in tokens, of which the tools may take a third" },
  split: { takes: "NAME", help: "all (the default), train or heldOut" },
  seed: { takes: "N", help: "Decides which tasks are in the sample" },
  environments: { takes: "N", help: "The most environments alive at once; 8 by default" },
  ...taskFlags,
}

const numberIn = (text: string | undefined) => (text === undefined ? undefined : Number(text))

export const check: Command = {
  ...SYNOPSES.check,
  flags,
  run: Effect.fnUntraced(function* (tasks = "", { task, sample, all, repeats, context, ...values }, print) {
    const counts = { sample: numberIn(sample), repeats: numberIn(repeats), context: numberIn(context) }
    const job = yield* jobFromFlags(tasks, flags, values)
    const report = yield* checkJob(job, { task, all: Boolean(all), ...counts })
    yield* print(values.json ? JSON.stringify(report) : plainText(showCheck(report)))
    if (!report.sound) return yield* new RunFailed({ message: `The check of ${tasks} failed.` })
  }),
}

const HEADINGS = { unsound: "Unsound", fault: "Fault", warning: "Warning" } as const
/** Of each kind of finding, how many are shown whole, and how many more tasks are named. */
const [SHOWN, NAMED] = [2, 10]

const some = (count: number, noun: string) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`

function showKind(findings: ReadonlyArray<Finding>): string {
  const unlike = Map.groupBy(findings, ({ message, evidence }) => [message, ...evidence].join("\n"))
  const shown = [...unlike.values()].slice(0, SHOWN).flatMap((alike) => alike.slice(0, 1))
  const rest = findings.filter((finding) => !shown.includes(finding)).map(({ task }) => task)
  const more = rest.length > NAMED ? ` and ${rest.length - NAMED} more, which --json lists` : ""
  return [
    ...shown.flatMap(({ level, task, message, evidence }) => [
      `${HEADINGS[level]}: ${task}: ${message}`,
      ...evidence.map((line) => `  ${line.replaceAll("\n", "\n  ")}`),
    ]),
    ...(rest.length > 0 ? [`Likewise: ${rest.slice(0, NAMED).join(", ")}${more}`] : []),
  ].join("\n")
}

export function showCheck({ sound, tasks, checked, solutions, episodes, findings, unproven }: CheckReport): string {
  const at = (level: string) => findings.filter((finding) => finding.level === level)
  const tasksAt = (level: string) => new Set(at(level).map(({ task }) => task)).size
  const kinds = Map.groupBy(Object.keys(HEADINGS).flatMap(at), ({ kind }) => kind)
  const outcome = [
    sound && (solutions === checked ? "sound" : "nothing unsound"),
    tasksAt("unsound") && `${tasksAt("unsound")} unsound`,
    tasksAt("fault") && `${tasksAt("fault")} with a fault`,
    tasksAt("warning") && `${tasksAt("warning")} with a warning`,
  ].filter(Boolean)
  const ending = [
    ...unproven.map((line) => `Not proven: ${line}`),
    `Checked ${checked} of ${some(tasks, "task")} in ${some(episodes, "episode")}: ${outcome.join(", ")}.`,
  ]
  return [...[...kinds.values()].map(showKind), ending.join("\n")].join("\n\n")
}
