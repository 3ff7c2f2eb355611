/** What every evaluator shares. A kind of evaluator is a schema that parses its options into one of these. */
import type * as Effect from "effect/Effect"
import * as z from "zod"
import type { Lease } from "../../environment/lease.ts"
import type { FileSource } from "../../environment/sandbox.ts"
import type { StepReward } from "../../episode/episode.ts"
import type { Message } from "../../episode/messages.ts"
import type { Fault } from "../../errors.ts"
import { Seconds } from "../fields.ts"

/** The agent's finished work. */
export interface Work {
  readonly lease: Lease
  readonly messages: ReadonlyArray<Message>
  /** The last message that the policy sampled, trimmed. */
  readonly answer: string
  readonly stepRewards?: ReadonlyArray<StepReward>
}

export interface Judgement {
  readonly score: number
  readonly reason: string
}

export interface Evaluator {
  readonly type: string
  readonly name?: string | undefined
  readonly weight?: number | undefined
  readonly seconds: number
  /** The program that it runs in the sandbox. */
  readonly argv?: ReadonlyArray<string>
  readonly files?: FileSource | undefined
  /** Fails only when the agent cannot be the cause. */
  judge(work: Work): Effect.Effect<Judgement, Fault>
}

export const commonFields = {
  name: z.string().optional(),
  weight: z.number().positive().optional(),
  seconds: Seconds.default(60),
}
