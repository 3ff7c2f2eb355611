/**
 * What the dashboard's page and its server say to each other. All routes are GET, under `api/`, relative to the page.
 * A failure is `{ error: string }`. Times are in milliseconds since 1970.
 */
import type { EpisodeFault, Span, Stop, Trace } from "../../episode/episode.ts"
import type { Resource } from "../../rollout/usage.ts"
import type { Interval } from "../../run/intervals.ts"
import type { PassRate } from "../../run/passes.ts"
import type { ExportedEpisode, Manifest } from "../../run/record.ts"
import type { HeldOutScore } from "../../run/summary.ts"
import type { Split } from "../../task/task.ts"

/** `runs` gives a list of these. */
export interface RunInfo {
  /** Stands for the run in routes and links, and stays the same when `view` is started again. */
  readonly key: string
  readonly name: string
  readonly folder: string
  readonly manifest: Manifest
  /** `stopped`: it did not finish, and nothing is writing to it. */
  readonly state: "live" | "finished" | "stopped"
  /** The share of its episodes that has been indexed. Every other answer covers only those. */
  readonly indexed: number
  /** Changes whenever another answer about the run might. */
  readonly revision: string
  readonly episodes: number
  readonly stops: Partial<Record<Stop, number>>
  readonly faults: Partial<Record<EpisodeFault["by"], number>>
  /** Of its episodes; for an `eval`, of its tasks' means, as `eval` reports it. */
  readonly meanReward: number | null
  /** The mean of the training episodes of its last step that has any scored. For an `eval`, `meanReward`. */
  readonly latestReward: number | null
  readonly lastStep: number
  /** Lines that were left out, and the like. */
  readonly warnings: ReadonlyArray<string>
}

/** A step's training episodes; for an `eval`, all its episodes, as step 0. `null` where the run does not say. */
export interface StepPoint {
  readonly step: number
  readonly episodes: number
  readonly faults: number
  readonly reward: number | null
  /** Sampled tokens an episode. */
  readonly length: number | null
  /** The mean negated log-probability of a sampled token. */
  readonly entropy: number | null
  readonly staleness: number | null
  readonly tokensPerSecond: number | null
  readonly episodesPerSecond: number | null
  readonly engineBusy: number | null
  readonly limitedBy: Resource | null
}

export interface Evaluated extends Interval {
  readonly splits: Partial<Record<Split, Interval>>
  /** None in an older run. */
  readonly pass: ReadonlyArray<PassRate>
}

/** `runs/KEY/steps` */
export interface Steps {
  readonly steps: ReadonlyArray<StepPoint>
  readonly heldOut: ReadonlyArray<HeldOutScore>
  /** Only for an `eval` that has finished. */
  readonly evaluated?: Evaluated | undefined
}

/** The query of `runs/KEY/episodes`. */
export interface EpisodeQuery {
  /** A task's id, or a part of one that is no task's whole id. */
  readonly task?: string
  readonly fromStep?: number
  readonly toStep?: number
  readonly minReward?: number
  readonly maxReward?: number
  readonly split?: Split
  readonly stop?: Stop
  readonly fault?: EpisodeFault["by"] | "any" | "none"
  /** Episodes that called this tool. */
  readonly tool?: string
  /** Found as typed, in any letter case, in messages, calls, verdicts and faults. */
  readonly text?: string
  /** By default `order`, in which they ended. */
  readonly sort?: "order" | "step" | "reward" | "tokens" | "turns" | "seconds"
  readonly descending?: boolean
  readonly offset?: number
  /** 50 by default, and 200 at most. */
  readonly limit?: number
}

export interface EpisodeRow {
  readonly id: string
  readonly task: string
  readonly group: string
  readonly step: number
  readonly split: Split
  readonly reward: number | null
  readonly stop: Stop
  readonly fault: EpisodeFault["by"] | null
  readonly turns: number
  readonly calls: number
  /** Sampled ones. `null` with a chat engine. */
  readonly tokens: number | null
  readonly seconds: number | null
  /** The start of the policy's last message or call, or of the fault's message. */
  readonly preview: string
}

export interface EpisodePage {
  /** How many match. */
  readonly total: number
  readonly rows: ReadonlyArray<EpisodeRow>
}

/** `runs/KEY/episode?id=ID` */
export interface EpisodeDetail extends Omit<ExportedEpisode, "sequences"> {
  /** None in a run from before traces were stored. */
  readonly trace?: Trace
  readonly tokens: number | null
  /** As the run's algorithm gives it. `null` outside training, for a fault, and where another trainer worked it out. */
  readonly advantage: number | null
  readonly retried: ReadonlyArray<EpisodeFault>
}

/** `runs/KEY/group?id=GROUP` */
export interface GroupDetail {
  readonly episodes: ReadonlyArray<EpisodeDetail>
  /** Why there are no advantages, or how they were worked out. */
  readonly note: string
}

/** `runs/KEY/tokens?id=ID`. A sequence's lists are equally long, and begin with its prompt. */
export interface Tokens {
  readonly sequences: ReadonlyArray<{
    readonly promptLength: number
    readonly ids: ReadonlyArray<number>
    /** Each token's text. A character that spans tokens stands on the last of them. `null` with no tokenizer. */
    readonly texts: ReadonlyArray<string> | null
    readonly mask: ReadonlyArray<number>
    readonly logprobs: ReadonlyArray<number | null>
    readonly versions: ReadonlyArray<number | null>
  }>
  /** Why there is no text. */
  readonly note: string | null
}

/** `runs/KEY/timeline?fromStep=&toStep=`, by default of the last few steps. */
export interface Timeline {
  readonly fromStep: number
  readonly toStep: number
  readonly from: number
  readonly to: number
  /** How many episodes of those steps have a trace. Of more than 500, `episodes` has an even sample. */
  readonly total: number
  /** In the order in which they began. */
  readonly episodes: ReadonlyArray<
    Pick<EpisodeRow, "id" | "task" | "step" | "split" | "reward" | "stop"> & {
      readonly began: number
      readonly spans: ReadonlyArray<Span>
    }
  >
  /** The mean number of requests at the engine, of all episodes, in equal slices from `from` to `to`. */
  readonly engine: ReadonlyArray<number>
  readonly steps: ReadonlyArray<
    Pick<StepPoint, "step" | "engineBusy" | "limitedBy"> & { readonly from: number; readonly to: number }
  >
}

export interface ToolFigures {
  readonly calls: number
  readonly callsPerEpisode: number
  /** These are `null` in a run without traces. */
  readonly errors: number | null
  readonly medianSeconds: number | null
  readonly p95Seconds: number | null
}

/** `runs/KEY/tools` gives a list of these, the most called first. Past 30, the rest are one, whose `tool` is `null`. */
export interface ToolUse extends ToolFigures {
  /** Empty for calls that could not be read. */
  readonly tool: string | null
  readonly steps: ReadonlyArray<ToolFigures & { readonly step: number }>
}
