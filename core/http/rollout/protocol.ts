/** Version 1 of the rollout service. Requests are checked against these schemas, and its OpenAPI document is made from them. */

import * as z from "zod"
import { closedObject } from "../../problems.ts"
import { STOPS } from "../../run/stored-lines.ts"

export const BASE = "/rollout/v1"

const Natural = z
  .int()
  .min(0)
  .max(2 ** 31 - 1)
const Positive = Natural.min(1)
const Ids = z.array(Natural)

export const Name = z.string().min(1).max(200)

export const NewCaller = closedObject({
  seconds: z.number().positive().max(86_400).optional().describe("How long it may go without a request."),
})

export const Caller = z.object({ id: z.string(), seconds: z.number() })

export const Submission = closedObject({
  task: z.string().describe("An id from GET /tasks."),
  group: Name,
  step: Natural.default(0),
  seed: Natural.optional().describe("By default it follows from the run's seed, the step, the group and its arrivals."),
  generation: z
    .enum(["caller", "engine"])
    .default("caller")
    .describe("Who samples: the caller, or the service's engine."),
  temperature: z.number().nonnegative().optional(),
  topP: z.number().gt(0).max(1).optional(),
  maxTokens: Positive.optional().describe("The most tokens in one turn."),
  responseTokens: Positive.optional().describe("The most after the prompt. The task's limits.tokens also holds."),
  contextLength: Positive.optional().describe("The most in all."),
  groupSize: Positive.optional().describe(
    "How many its step's group has. An episode with a term that depends on the group needs it, and waits for them all.",
  ),
  standIn: z
    .boolean()
    .default(true)
    .describe("With groupSize, a fault comes once the rest of its group has ended, and has their mean as its score."),
})

export type Submission = z.output<typeof Submission>

export const Answer = z.union([
  closedObject({
    ids: Ids.describe("As sampled, up to and with the first stop id. Any after a stop string are dropped."),
    logprobs: z.array(z.number()).nullish(),
    version: Natural.nullish().describe("That of the oldest weights that sampled it."),
    versions: Ids.nullish().describe("One an id, in place of version."),
  }),
  closedObject({ contextFull: z.literal(true) }),
  closedObject({ error: z.string().describe("Why the engine failed. This is a fault.") }),
])

export type Answer = z.output<typeof Answer>

export const Poll = z.object({
  after: z.coerce.number().int().min(0).default(0).describe("The number of the last event that the caller has."),
  wait: z.coerce.number().min(0).max(60).default(20).describe("Seconds to wait if there is none yet."),
})

const Media = z.array(z.object({ url: z.string(), start: Natural, length: Natural, placeholderIds: Ids }))

const Episode = z.object({
  id: z.string(),
  task: z.string(),
  group: z.string(),
  step: Natural,
  split: z.enum(["train", "heldOut"]),
  reward: z.number().nullable(),
  verdicts: z.array(
    z.object({ evaluator: z.string(), score: z.number(), reason: z.string(), weight: z.literal(0).optional() }),
  ),
  correctness: z.number().optional().describe("What the evaluators alone gave, where the reward holds more."),
  terms: z.array(z.object({ term: z.string(), amount: z.number(), reason: z.string() })).optional(),
  stepRewards: z.array(z.object({ turn: Positive, tool: z.string(), reward: z.number() })).optional(),
  stop: z.enum(STOPS),
  fault: z.object({ by: z.enum(["environment", "engine", "evaluator"]), message: z.string() }).nullable(),
  messages: z.array(z.looseObject({ role: z.string() })),
  sequences: z.array(
    z.object({
      promptIds: Ids,
      responseIds: Ids,
      mask: z.array(z.int().min(0).max(1)),
      logprobs: z.array(z.number().nullable()),
      versions: z.array(Natural.nullable()),
      media: Media,
    }),
  ),
})

const numbered = { number: z.int().positive(), id: z.string().describe("The episode's.") }

const TurnEvent = z.object({
  ...numbered,
  type: z.literal("turn"),
  turn: Positive.describe("It counts on when an episode is retried from its prompt."),
  promptIds: Ids,
  media: Media,
  stopIds: Ids,
  stops: z
    .array(z.string())
    .optional()
    .describe("Sampling may end on the token that completes one of these. The service cuts the turn there anyway."),
  maxTokens: Positive,
  temperature: z.number(),
  topP: z.number(),
  seed: Natural,
})

const EpisodeEvent = z.object({
  ...numbered,
  type: z.literal("episode"),
  episode: Episode,
  score: z.number().nullable().describe("The reward less any overlong penalty. With no reward, see groupSize."),
  masked: z.literal(true).optional().describe("Its score counts in its group, and none of its tokens in the loss."),
})

export const Events = z.object({ events: z.array(z.discriminatedUnion("type", [TurnEvent, EpisodeEvent])) })

export const About = z.object({
  tasks: z.string(),
  model: z.string().nullable(),
  engine: z.boolean().describe("Whether the service has an engine of its own."),
  sample: z
    .object({ text: z.string(), ids: Ids })
    .nullable()
    .describe("A caller whose tokenizer does not find this text in these ids has another model."),
})

export const Tasks = z.array(z.object({ id: z.string(), split: Episode.shape.split }))

export const Refusal = z.object({ error: z.string() })
