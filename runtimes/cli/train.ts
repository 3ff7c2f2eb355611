import * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import type { TrainSummary } from "../../core/run/summary.ts"
import { RUNS, runPrefix } from "../run/finding.ts"
import { trainJob } from "../train/job.ts"
import { planLaunch } from "../train/launch.ts"
import type { Command } from "./command.ts"
import { showLaunch } from "./dry-run.ts"
import { jobFromFlags, sharedFlags } from "./flags.ts"
import { countRows, scoreRows, showDuration, table } from "./report.ts"
import { SYNOPSES } from "./synopses.ts"

const flags: Command["flags"] = {
  steps: { takes: "N", help: "How many updates to make" },
  groups: { takes: "N", help: "Tasks in each step" },
  "group-size": { takes: "N", help: "Episodes for each of those tasks" },
  "learning-rate": { takes: "X", help: "The learning rate of the RL steps" },
  trainer: { takes: "KIND", help: "local (the default), verl, slime or trl. Words after -- go to it" },
  "trainer-python": { takes: "PATH", help: "The Python that has that trainer; python3 by default" },
  host: { takes: "ADDRESS", help: "Where that trainer reaches Tiltyard; 0.0.0.0 if it has other nodes" },
  "dry-run": { help: "Print what that trainer would be given, and start nothing" },
  algorithm: { takes: "NAME", help: "grpo (the default), dr_grpo, rloo or dapo" },
  placement: { takes: "KIND", help: "colocated (the default): roll out, then update. async: both at once" },
  "max-staleness": { takes: "N", help: "Under async, how many steps a token may be behind; 1 by default" },
  ...sharedFlags,
}

export const train: Command = {
  ...SYNOPSES.train,
  flags,
  passesTo: "trainer",
  run: Effect.fnUntraced(function* (tasks = "quickstart", { "dry-run": dry, ...values }, print, passed) {
    const more = passed.length > 0 ? { trainerArguments: passed } : {}
    const job = yield* jobFromFlags(tasks, flags, values, "train", more)
    if (dry) {
      const { trainer, out = `${RUNS}/${runPrefix(job.taskSet.name)}NEW` } = job.settings
      if (trainer === "local") return yield* new BadInput({ message: "--dry-run needs --trainer verl, slime or trl." })
      const launch = yield* planLaunch(job, out)
      return yield* print(values.json ? JSON.stringify(launch) : showLaunch(launch))
    }
    const summary = yield* trainJob(job)
    yield* print(values.json ? JSON.stringify(summary) : show(summary))
  }),
}

function show(summary: TrainSummary): string {
  const [before, ...later] = summary.heldOut
  return table([
    ...scoreRows("Held-out before RL", before),
    ...scoreRows("Held-out after RL", later.at(-1)),
    ["Steps", `${summary.steps} in ${showDuration(summary.seconds)}, of which ${summary.updates} changed the weights`],
    ...countRows(summary),
    ["Run", summary.run],
    ["Model", summary.model],
  ])
}
