/** What Tiltyard needs to know of a trainer that runs as a program of its own, and calls the rollout service. */
import type * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import type { Settings } from "../../core/run/settings.ts"
import type { Task } from "../../core/task/task.ts"

export interface Launching {
  readonly settings: Settings
  /** The settings that the user or a recipe gave. The rest are Tiltyard's defaults. */
  readonly given: ReadonlySet<string>
  /** A folder's absolute path, or a name on the hub. */
  readonly model: string
  readonly training: ReadonlyArray<Task>
  readonly heldOut: ReadonlyArray<Task>
  /** The absolute path of the trainer's own folder in the run. It may not exist yet. */
  readonly folder: string
  /** The trainer goes on from its own newest checkpoint in `folder`, if it has one. */
  readonly resumes: boolean
  /** The user's own words for the trainer, which win over ours. */
  readonly overrides: ReadonlyArray<string>
}

export interface Launch {
  /** By their paths in `folder`. They hold no secret: the service's address comes as `TILTYARD_URL`. */
  readonly files: Readonly<Record<string, string>>
  /** What follows the trainer's Python on its command line. */
  readonly words: ReadonlyArray<string>
  readonly env: Readonly<Record<string, string>>
  /** A sentence for each promise or setting that this trainer cannot keep. */
  readonly caveats: ReadonlyArray<string>
  /** Where the trainer leaves its weights. */
  readonly modelFolder: string
}

/** It starts and writes nothing. */
export type OutsideTrainer = (launching: Launching) => Effect.Effect<Launch, BadInput>

/** For a trainer that saves nothing when it is stopped. */
export const CHECKPOINT_EVERY = 10

export const refuse = (message: string) => new BadInput({ message })

export const jsonLines = (rows: ReadonlyArray<object>): string => rows.map((row) => `${JSON.stringify(row)}\n`).join("")

/** A trainer has one limit on a response for all rows. */
export const longestResponse = ({ training, heldOut }: Launching): number =>
  [...training, ...heldOut].reduce((most, task) => Math.max(most, task.spec().limits.tokens), 0)

/** The training rows, repeated until they fill a step. */
export const enoughForAStep = ({ training }: Launching, groups: number): Array<Task> =>
  Array.from({ length: Math.ceil(groups / training.length) }, () => training).flat()
