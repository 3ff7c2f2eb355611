import * as Effect from "effect/Effect"
import { type RegradeSummary, regradeJob } from "../regrade/job.ts"
import { APART, type Command } from "./command.ts"
import { countRows, evalRows, listed, scoreRows, table } from "./report.ts"
import { SYNOPSES } from "./synopses.ts"
import { plainText } from "./terminal.ts"

export const regrade: Command = {
  ...SYNOPSES.regrade,
  flags: {
    keep: { takes: "NAME", repeats: APART, help: "An evaluator that keeps its stored verdicts, and is not run" },
    dataset: { takes: "FILE", repeats: APART, help: "Rows in place of the run's, such as those with mended answers" },
    operators: { takes: "FILE", repeats: APART, help: "Operators for evaluator chains, in place of the run's" },
    reward_manager: { takes: "NAME", help: "For a veRL dataset: the reward in place of the run's" },
    reward_kwargs: { takes: "JSON", help: "Its options" },
    custom_reward_function: { takes: "FILE[#NAME]", help: "Or a Python file with veRL's compute_score" },
    sandbox: { takes: "KIND", help: "Where evaluators run the program in an answer; by default as in the run" },
    config: { takes: "FILE", help: "Other settings of the tasks, in YAML or JSON; flags win over it" },
    out: { takes: "FOLDER", help: "The new run's folder; by default one under runs/" },
    json: { help: "Print the result as JSON" },
  },
  run: Effect.fnUntraced(function* (run = "", { json, keep, dataset, operators, ...values }, print, [tasks]) {
    const lists = { keep: keep?.split(APART), dataset: dataset?.split(APART), operators: operators?.split(APART) }
    const summary = yield* regradeJob(run, { tasks, ...lists, ...values }, ([flag]) => `--${String(flag)}`)
    yield* print(json ? JSON.stringify(summary) : plainText(show(summary)))
  }),
}

const verdictsBy = (counts: Readonly<Record<string, number>>): string =>
  listed(Object.fromEntries(Object.entries(counts).map(([name, count]) => [`by ${name}`, count])))

function show(summary: RegradeSummary): string {
  const { raised, lowered, unchanged, mended, faulted } = summary.changes
  const ends = "heldOut" in summary ? summary.heldOut.filter((_, at, all) => at === 0 || at === all.length - 1) : []
  return table([
    ...("mean" in summary
      ? evalRows(summary)
      : [...ends.flatMap((score) => scoreRows(`Held-out at step ${score.step}`, score)), ...countRows(summary)]),
    ["Rewards", listed({ raised, lowered, unchanged, "that were faults": mended, "lost to faults": faulted })],
    ["Verdicts given anew", verdictsBy(summary.ran)],
    ["Verdicts kept", verdictsBy(summary.kept)],
    ["From", summary.from],
    ["Run", summary.run],
  ])
}
