/** What a run's folder holds. A change that an older reader would misread needs a new version, and a migration. */
import type { Episode } from "../episode/episode.ts"
import { NO_VERSION, plainArray } from "../episode/ledger.ts"
import type { Media } from "../episode/media.ts"
import type { Usage } from "../rollout/usage.ts"
import type { PolicyUpdate } from "../training/trainer.ts"
import type { Settings } from "./settings.ts"

export const FORMAT_VERSION = 1

/** What a run's evaluators were, as digests, which hold no secret and no answer. */
export interface ScoredBy {
  /**
   * In their order, each with a digest of all but its name and weight. If the rows give the list itself, one with no
   * `name` stands for it all.
   */
  readonly evaluators: ReadonlyArray<{ readonly name?: string; readonly weight?: number; readonly digest: string }>
  /** Of what decides an episode beside its prompt: `actions`, and the values that rows fill into its environment. */
  readonly setting: string
  /** Of what is added to their scores. */
  readonly terms: string
}

export interface Manifest {
  readonly formatVersion: number
  readonly command: "train" | "eval" | "serve"
  readonly startedAt: string
  readonly tasks: string
  readonly settings: Settings
  /** The names of the settings that were given. An outside trainer keeps its own defaults for some of the rest. */
  readonly given?: ReadonlyArray<string>
  /** Where the promises of isolation did not hold: an unconfined sandbox, and shared servers. */
  readonly isolation: {
    readonly sandbox: string
    readonly confined: boolean
    readonly sharedServers: ReadonlyArray<string>
  }
  /** A digest of the rows and their splits. A training run with none has no checkpoints either. */
  readonly rows?: string
  /** A digest of what the task asks, allows and scores. */
  readonly task?: string
  /** The same without how it scores. A regraded run keeps that of the old one. */
  readonly played?: string
  /** The task file's full path, or the recipe's name. Tasks that were made in code have none. */
  readonly source?: string
  readonly scoredBy?: ScoredBy
  /** Only if its episodes are another run's, scored again. */
  readonly regraded?: {
    /** That run's folder. */
    readonly from: string
    readonly startedAt: string
  }
  /** How the run was started before it was last resumed, oldest first. */
  readonly earlier?: ReadonlyArray<
    Pick<Manifest, "startedAt" | "settings" | "isolation" | "task" | "played" | "scoredBy">
  >
}

/** All that a training run's future follows from, beside the trainer's files. */
export interface Checkpoint {
  /** The last step that it holds, which is also the version of its weights. */
  readonly step: number
  /** How many training rows have been drawn. */
  readonly position: number
  readonly seed: number
  readonly seconds: number
}

export interface StepRecord extends Partial<PolicyUpdate>, Usage {
  readonly step: number
  readonly reward: number | null
  readonly faults: number
  /** Groups that were played in place of one whose rewards were all equal. */
  readonly refilled: number
  /** That of the stalest episode. */
  readonly staleness: number
  /** Sequences that added to the gradient. With none, the step made no update. */
  readonly trainedOn: number
  readonly sampledTokens: number
  /** The wait for the held-out episodes of the step before. They share the rollout, and count in this step's usage. */
  readonly heldOutSeconds: number
  readonly rolloutSeconds: number
  readonly updateSeconds: number
}

/** All that is known of an outside trainer's step. `trainedOn` counts the episodes of groups whose rewards differed. */
export type OutsideStep = Pick<StepRecord, "step" | "reward" | "faults" | "trainedOn" | "sampledTokens"> & Usage

export interface ExportedEpisode extends Omit<Episode, "sequences" | "retried" | "toolErrors" | "trace" | "toolset"> {
  readonly sequences: ReadonlyArray<{
    readonly promptIds: ReadonlyArray<number>
    readonly responseIds: ReadonlyArray<number>
    readonly mask: ReadonlyArray<number>
    readonly logprobs: ReadonlyArray<number | null>
    readonly versions: ReadonlyArray<number | null>
    readonly media: ReadonlyArray<Media>
  }>
}

/** An episode as plain JSON. */
export function exportEpisode(whole: Episode): ExportedEpisode {
  const { retried: _, toolErrors: __, trace: ___, toolset: ____, ...episode } = whole
  const sequences = episode.sequences.map((sequence) => ({
    promptIds: plainArray(sequence.promptIds),
    responseIds: plainArray(sequence.responseIds),
    mask: plainArray(sequence.mask),
    logprobs: plainLogprobs(sequence.logprobs),
    versions: plainArray(sequence.versions).map((version) => (version === NO_VERSION ? null : version)),
    media: sequence.media,
  }))
  return { ...episode, sequences }
}

function plainLogprobs(logprobs: Float32Array): Array<number | null> {
  const plain: Array<number | null> = []
  for (const value of logprobs) plain.push(Number.isNaN(value) ? null : toNineDigits(value))
  return plain
}

const POWERS_OF_TEN = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`))

/** They give any 32-bit float back exactly. `toPrecision` is slow, and serves where a power of ten would not be exact. */
function toNineDigits(value: number): number {
  const scale = POWERS_OF_TEN[8 - Math.floor(Math.log10(Math.abs(value)))]
  return scale ? Math.round(value * scale) / scale : Number(value.toPrecision(9))
}
