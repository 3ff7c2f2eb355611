/** What every evaluator shares. A kind of evaluator is a schema that parses its options into one of these. */
import type * as Effect from "effect/Effect"
import * as z from "zod"
import type { Lease } from "../../environment/lease.ts"
import type { FileSource } from "../../environment/sandbox.ts"
import type { GroupTerm, StepReward, Stop, Term } from "../../episode/episode.ts"
import type { Message } from "../../episode/messages.ts"
import type { Turn } from "../../episode/transcript.ts"
import type { Fault } from "../../errors.ts"
import type { Problem } from "../../problems.ts"
import { Seconds } from "../fields.ts"
import type { Row } from "../functions.ts"

/** The agent's finished work. */
export interface Work {
  readonly lease: Lease
  readonly messages: ReadonlyArray<Message>
  /** The last message that the policy sampled, trimmed. */
  readonly answer: string
  /** The policy's own turns. `messages` may hold more of the assistant's, from the instruction. */
  readonly turns: ReadonlyArray<Turn>
  readonly stop: Stop
  readonly stepRewards: ReadonlyArray<StepReward>
}

export interface Judgement {
  /** How right the work is, from 0 to 1. */
  readonly score: number
  readonly reason: string
  /** What to train on in place of `score`: any finite number. The difference is a term under the evaluator's name. */
  readonly reward?: number | undefined
}

export interface Evaluator {
  readonly type: string
  readonly name?: string | undefined
  readonly weight?: number | undefined
  readonly seconds: number
  /** The program that it runs in the sandbox. */
  readonly argv?: ReadonlyArray<string>
  readonly files?: FileSource | undefined
  /** Whether it runs the model's code: in the twin of the `environment`'s sandbox, or `anywhere` that confines it. */
  readonly runsCode?: "environment" | "anywhere" | undefined
  /** The files that its options name, which no sandbox may see. */
  readonly hidden?: ReadonlyArray<string>
  /** Where it scores the answer alone: those that are right, which `check` looks for in what the agent is shown. */
  readonly references?: ReadonlyArray<string> | undefined
  readonly secrets?: ReadonlyArray<string>
  /** Installs what it would otherwise install when first needed. It is one value for all rows. */
  readonly prepare?: Effect.Effect<unknown, Fault> | undefined
  /** For a kind that reads the row itself: gives the evaluator that takes its place, which has `forRow` too. */
  forRow?(row: Row, folder: string): Evaluator
  /** What can be found wrong before any work starts. It runs for every row. Paths are within its options. */
  check?(folder: string): ReadonlyArray<Problem>
  /** Runs after the `prepare` hook, while the environment is as the agent will find it. */
  beforeAgent?(lease: Lease): Effect.Effect<void, Fault>
  /**
   * Fails only when the agent cannot be the cause. Running out of `seconds` scores 0, so a wait that is not the
   * agent's doing goes `offTheClock`.
   */
  judge(work: Work): Effect.Effect<Judgement, Fault>
  /** Whether `terms` gives any that depends on the group. */
  readonly needsGroup?: boolean
  /** Amounts to add to the reward. It is also asked when `judge` runs out of time, so a hang escapes no penalty. */
  terms?(work: Work, judgement: Judgement): ReadonlyArray<Term | GroupTerm>
}

/**
 * An object with a literal `type`, transformed. It may be parsed for every row, so that must be cheap. Episodes may
 * share an evaluator, so it keeps what it knows of one by `lease.state`.
 */
export type EvaluatorKind = z.ZodType<Evaluator> & z.core.$ZodTypeDiscriminable

export const commonFields = {
  name: z.string().optional(),
  weight: z.number().nonnegative().optional(),
  seconds: Seconds.default(60),
}
