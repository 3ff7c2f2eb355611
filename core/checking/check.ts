/** Proves tasks sound with no model, and says what it has not proven. */
import * as Effect from "effect/Effect"
import { isReusable } from "../environment/needs.ts"
import { Progress, type ProgressEvent, report } from "../progress.ts"
import { shuffled } from "../random.ts"
import { hasSolution } from "../task/table.ts"
import type { Task } from "../task/task.ts"
import { type Examination, examine } from "./examine.ts"
import { type Finding, LEVELS } from "./findings.ts"
import { openLane } from "./lane.ts"

export interface CheckPlan extends Examination {
  /** The most tasks to check. */
  readonly sample: number
  readonly seed: number
  readonly environments: number
}

export interface CheckReport {
  /** Whether no task that was checked is unsound or faulted. */
  readonly sound: boolean
  readonly tasks: number
  readonly checked: number
  /** How many of those have a solution. */
  readonly solutions: number
  readonly repeats: number
  readonly episodes: number
  readonly findings: ReadonlyArray<Finding>
  readonly unproven: ReadonlyArray<string>
}

/** Once so many tasks have faulted, and they are most, the rest would only say the same. */
const ENOUGH_FAULTS = 3

/** In the file's order. Half have a solution, where there are that many. */
function sampleOf(tasks: ReadonlyArray<Task>, { sample, seed }: CheckPlan): ReadonlyArray<Task> {
  if (tasks.length <= sample) return tasks
  const mixed = shuffled(tasks, seed)
  const solved = mixed.values().filter(hasSolution)
  const chosen = new Set(solved.take(Math.ceil(sample / 2)))
  for (const task of mixed) if (chosen.size < sample) chosen.add(task)
  return tasks.filter((task) => chosen.has(task))
}

/** Tasks that need a sandbox get it from the `Sandboxes` service. */
export const check = Effect.fnUntraced(function* (all: ReadonlyArray<Task>, plan: CheckPlan) {
  const tasks = sampleOf(all, plan)
  const progress = yield* Progress
  const found = new Map<Task, ReadonlyArray<Finding>>()
  const tally = { checked: 0, solutions: 0, faulted: 0, episodes: 0, judged: 0 }
  const waiting = tasks.values()
  const onEpisode: Examination["onEpisode"] = (episode, what) => {
    tally.episodes++
    plan.onEpisode?.(episode, what)
  }

  const work = Effect.gen(function* () {
    const lane = yield* openLane(Math.min(2, plan.environments), 1)
    for (const task of waiting) {
      const findings = (yield* examine(lane, task, { ...plan, onEpisode })).map(({ kind, message, evidence }) => ({
        task: task.id,
        level: LEVELS[kind],
        kind,
        message,
        evidence: evidence.map(task.redact),
      }))
      if (findings.length > 0) found.set(task, findings)
      tally.checked++
      if (hasSolution(task)) tally.solutions++
      if (task.spec().evaluators.some(({ type }) => type === "judge")) tally.judged++
      if (findings.some(({ level }) => level === "fault")) tally.faulted++
      progress({ type: "detail", text: `${tally.checked} of ${tasks.length} tasks` })
      if (tally.faulted >= ENOUGH_FAULTS && tally.faulted * 2 > tally.checked) return
    }
  }).pipe(Effect.scoped)

  // Where environments are reused, some row has to follow another.
  const rowsPerLane = tasks[0] && isReusable(tasks[0].spec()) ? 2 : 1
  const lanes = Math.max(1, Math.min(Math.floor(plan.environments / 2), Math.floor(tasks.length / rowsPerLane)))
  yield* report({ type: "phase", name: "checking" })
  yield* Effect.provideService(
    Effect.replicateEffect(work, lanes, { concurrency: lanes }),
    Progress,
    (event: ProgressEvent) => (event.type === "notice" || event.type === "detail" ? progress(event) : undefined),
  )

  const { checked, solutions, episodes, judged } = tally
  const findings = tasks.flatMap((task) => found.get(task) ?? [])
  const unproven = [
    checked < tasks.length && `The check stopped after ${checked} of ${tasks.length} tasks, since most were faults.`,
    tasks.length < all.length && `${all.length - tasks.length} tasks were not in the sample. --all checks every one.`,
    solutions < checked &&
      `With no \`solution\`, nothing shows that ${checked === 1 ? "the task" : `${checked - solutions} of the tasks`} can be passed, or that work is not left behind.`,
    plan.repeats === 1 &&
      "With no repeat, flaky scores, state that is left behind and bare claims were not looked for.",
    judged > 0 && "A judge gives equal answers one verdict, so repeats do not show how steady it is.",
  ].filter((line) => line !== false)
  const sound = findings.every(({ level }) => level === "warning")
  const counted = { tasks: all.length, checked, solutions, repeats: plan.repeats, episodes }
  return { sound, ...counted, findings, unproven } satisfies CheckReport as CheckReport
})
