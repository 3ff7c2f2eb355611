/** Whether a stored run can be gone on with. Each reason follows the name of its folder in a sentence. */
import { existsSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { isDeepStrictEqual } from "node:util"
import type { Manifest } from "../../core/run/record.ts"
import type { Settings } from "../../core/run/settings.ts"
import { datasetFields } from "../../core/run/verl-settings.ts"
import type { TaskSet } from "../../core/task/task.ts"
import { digestsOf } from "./digests.ts"

export const TASK_CHANGED = "had another instruction, or other tools, actions, files, limits or evaluators."

/** The settings that decide what the tasks are. */
export const MAKE_TASKS = [
  "dataset",
  "heldOut",
  "servers",
  "online",
  "operators",
  "mcpUniverse",
  ...Object.keys(datasetFields),
]

/** The tasks are made before their run is found, so a setting that is left out would change them. */
export function whyNotSameTasks({ given = [] }: Manifest, asked: Settings): string | undefined {
  const missing = MAKE_TASKS.filter((key) => given.includes(key) && Reflect.get(asked, key) === undefined)
  const names = missing.map((key) => (key === "mcpUniverse" ? "MCP-Universe's rollout settings" : key))
  return missing.length > 0 ? `was given ${names.join(", ")}. Give the same again.` : undefined
}

/** With another value, what is stored would not belong with what follows. */
const FIXED: Record<Manifest["command"], ReadonlyArray<keyof Settings>> = {
  eval: ["model", "format", "seed", "sampling", "samples", "split"],
  serve: [],
  train: [
    "trainer",
    "model",
    "format",
    "seed",
    "sampling",
    "samples",
    "heldOutTasks",
    "loraRank",
    "topLayers",
    "momentum",
    "warmStart",
    "algorithm",
  ],
}

export function whyNotResume(stored: Manifest, command: Manifest["command"], taskSet: TaskSet, settings: Settings) {
  if (stored.regraded) return `was made by \`regrade\`, from ${stored.regraded.from}.`
  if (stored.command !== command) return `was made by \`${stored.command}\`.`
  if (stored.rows === undefined && command === "train") {
    return "was made before Tiltyard wrote checkpoints. To train its model further, give that as --model."
  }
  if (stored.tasks !== taskSet.name) return `is a run of ${stored.tasks}, not of ${taskSet.name}.`
  const { rows, task } = digestsOf(taskSet)
  if (stored.rows && stored.rows !== rows)
    return "had other rows, or held others out. Rows that name files change when those are moved."
  // One score of two tasks means nothing, where a long training run may well need an evaluator mended.
  if (stored.task && stored.task !== task && command === "eval") return TASK_CHANGED
  const changed = FIXED[command].find((key) => !isDeepStrictEqual(stored.settings[key], settings[key]))
  const show = (from: Settings) => (changed && JSON.stringify(from[changed])) ?? "unset"
  return changed && `has ${changed} ${show(stored.settings)}, which cannot become ${show(settings)}.`
}

/** An outside trainer that finds no checkpoint would start afresh, and then write over the model. */
export function whyNoCheckpoint(folder: string, { trainer }: Settings, hasLocalOne: boolean): string | undefined {
  const has = (path: string) => existsSync(join(folder, path))
  const hasOutsideOne = () =>
    has("trainer/checkpoints") && readdirSync(join(folder, "trainer/checkpoints")).some((name) => /\d$/.test(name))
  const isLost = trainer === "local" ? has("steps.jsonl") && !hasLocalOne : has("trainer/model") && !hasOutsideOne()
  return isLost ? "has lost its checkpoints. To train its model further, give that as --model." : undefined
}
