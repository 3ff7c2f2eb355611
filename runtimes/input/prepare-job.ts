/** Reads and checks all that the user gave. Nothing is started or written. */
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import { report } from "../../core/progress.ts"
import type { Manifest } from "../../core/run/record.ts"
import type { Settings } from "../../core/run/settings.ts"
import type { TaskSet } from "../../core/task/task.ts"
import { DEFAULT_MODEL } from "../../providers/engines/local-worker.ts"
import { loadOperators, Operators } from "../../tasks/functions/operators.ts"
import { warnOfUnusedSettings } from "../../tasks/importers/mcp-universe/index.ts"
import { misplacedSetting } from "../../tasks/importers/verl/dataset.ts"
import { loadTasks, type TaskFile } from "../../tasks/load.ts"
import { isModule } from "../../tasks/module.ts"
import { findRecipe } from "../../tasks/recipes/index.ts"
import { isOnHub } from "../../tasks/rows/hub.ts"
import { latestCheckpoint } from "../run/checkpoints.ts"
import { findRun, RUNS, requireFree } from "../run/finding.ts"
import { whyNoCheckpoint, whyNotResume, whyNotSameTasks } from "../run/resuming.ts"
import { withoutOverlong } from "./overlong-prompts.ts"
import { namesIn, readSettings, resolveSettings, type SettingsSource } from "./settings.ts"
import { impliedBy, withoutOptions } from "./verl-settings.ts"

/** A task file's path, a recipe's name, or a task file's contents. */
export type Tasks = string | TaskFile

export interface Job {
  readonly taskSet: TaskSet
  /** What names the same tasks from any folder. */
  readonly source?: string | undefined
  readonly settings: Settings
  /** The names of the settings that are not defaults of ours, with those inside another as `sampling.topP`. */
  readonly given: ReadonlySet<string>
  /** The run that this goes on with, and the step of its checkpoint. */
  readonly resumes?: { readonly manifest: Manifest; readonly step: number | undefined }
}

export interface Given {
  readonly own: SettingsSource
  readonly config?: string | undefined
  /** Those of an earlier run, which win only over a recipe's. */
  readonly inherited?: SettingsSource
  /** Left out by those that keep no run, whatever a config file says of `out` and `resume`. */
  readonly command?: Manifest["command"] | "regrade" | undefined
}

/** Joins them, and refuses those that do not go together. */
const settle = Effect.fnUntraced(function* (sources: ReadonlyArray<SettingsSource>) {
  const settings = withoutOptions(yield* resolveSettings(sources))
  const { engine, engineUrl, engineDevices, model = DEFAULT_MODEL } = settings
  if (settings.trainer === "local" && (settings.trainerPython || settings.trainerArguments)) {
    return yield* new BadInput({ message: "A trainer's own Python and words need --trainer verl, slime or trl." })
  }
  if (engine === "local" && engineUrl) {
    return yield* new BadInput({ message: "--engine-url needs --engine vllm, sglang, llama.cpp or openai." })
  }
  // Released runs stored `hermes` for every engine.
  if (engine === "openai" && (settings.format ?? "hermes") !== "hermes") {
    return yield* new BadInput({ message: "--format: the openai engine's server applies a format of its own." })
  }
  if (engine !== "local" && engineDevices && settings.trainer !== "verl")
    return yield* new BadInput({ message: "engineDevices needs --engine local." })
  return engine === "local" ? { ...settings, model } : settings
})

export const prepareJob = Effect.fnUntraced(function* (tasks: Tasks, { own, config, inherited, command }: Given) {
  const recipe = findRecipe(tasks)
  const source = typeof tasks !== "string" ? undefined : recipe || isOnHub(tasks) ? tasks : resolve(tasks)
  const under = [...(yield* readSettings(recipe?.settings ?? [])), ...(inherited ? [inherited] : [])]
  const configs = config === undefined ? [] : [recipe?.named(config) ?? config]
  const over = [...(yield* readSettings(configs, command !== "eval")), own]
  const asked = yield* resolveSettings([...under, ...over])
  const resuming = asked.resume && (command === "train" || command === "eval") ? command : undefined
  const outIsFree = asked.out && command ? requireFree(asked.out) : Effect.void
  if (!resuming) yield* outIsFree
  yield* report({ type: "phase", name: "reading the tasks" })
  // No importer is asked about tasks in code.
  if (typeof tasks !== "string" || isModule(tasks)) yield* misplacedSetting(asked) ?? Effect.void
  const loaded = yield* loadTasks(recipe?.task ?? tasks, [RUNS, asked.out ?? RUNS], asked).pipe(
    Effect.provideServiceEffect(Operators, loadOperators(asked.operators)),
  )
  yield* warnOfUnusedSettings(loaded, asked)

  const found = resuming && (yield* findRun(resuming, loaded.name, asked.out))
  if (!resuming || !found) {
    yield* outIsFree
    const sources = [...under, ...impliedBy(asked), ...over]
    const settings = yield* settle(sources)
    const taskSet = yield* withoutOverlong(loaded, settings)
    return { taskSet, source, settings, given: new Set(namesIn(sources)) } satisfies Job
  }

  const { folder, manifest } = found
  const stored = { value: manifest.settings, locate: () => join(folder, "run.json") }
  const settings = { ...(yield* settle([stored, ...over])), out: folder }
  const taskSet = yield* withoutOverlong(loaded, settings)
  const checkpoint = yield* latestCheckpoint(folder)
  const why =
    whyNotSameTasks(manifest, asked) ??
    whyNotResume(manifest, resuming, taskSet, settings) ??
    whyNoCheckpoint(folder, settings, checkpoint !== undefined)
  if (why) return yield* new BadInput({ message: `--resume: ${folder} ${why}` })
  const given = new Set([...(manifest.given ?? []), ...namesIn(over)])
  return { taskSet, source, settings, given, resumes: { manifest, step: checkpoint?.step } } satisfies Job
})
