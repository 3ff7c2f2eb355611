/** The settings of a run. A config file, the flags and the library all come through this one schema. */
import * as z from "zod"
import { closedObject } from "../problems.ts"
import { Bytes, Count, Seconds } from "../task/fields.ts"

const Rate = z.number().positive()

export const Settings = closedObject({
  model: z.string().min(1).optional(),
  engine: z.string().default("local"),
  engineUrl: z.url({ protocol: /^https?$/, error: "must be an http or https URL." }).optional(),
  format: z.enum(["hermes"]).default("hermes"),
  sandbox: z.string().optional(),
  image: z.string().min(1).optional(),
  imageCache: Bytes.prefault("50G"),
  environments: Count.default(32),
  warm: z.int().nonnegative().default(0),
  maxAgeSeconds: Seconds.default(3600),
  stages: closedObject({ acquire: Count.optional(), run: Count.optional(), evaluate: Count.optional() }).default({}),
  out: z.string().min(1).optional(),
  seed: z.int().nonnegative().default(0),
  sampling: closedObject({
    temperature: z.number().nonnegative().default(1),
    topP: z.number().gt(0).max(1).default(1),
    maxTokens: Count.default(512),
  }).prefault({}),

  samples: Count.default(1),
  split: z.enum(["all", "train", "heldOut"]).default("all"),

  host: z.string().min(1).default("127.0.0.1"),
  port: z.int().min(0).max(65_535).default(8700),
  leaseSeconds: Seconds.default(600),

  trainer: z.enum(["local"]).default("local"),
  placement: z.enum(["colocated"]).default("colocated"),
  steps: z.int().nonnegative().default(20),
  groups: Count.default(8),
  groupSize: z.int().min(2, "must be 2 or more, since a group's episodes are compared with each other.").default(8),
  learningRate: Rate.optional(),
  momentum: z.number().min(0).lt(1).default(0.9),
  loraRank: z.int().nonnegative().default(16),
  topLayers: Count.optional(),
  microBatchTokens: Count.default(2048),
  device: z.string().optional(),
  warmStart: closedObject({
    steps: z.int().nonnegative().default(0),
    batchSize: Count.default(4),
    learningRate: Rate.optional(),
  }).prefault({}),
  evaluateEvery: Count.optional(),
  heldOutTasks: Count.optional(),
  saveEvery: Count.default(50),
}).transform((settings) => {
  // LoRA's adapters start at zero, and need far larger steps than the model's own weights.
  const [reinforcing, imitating] = settings.loraRank > 0 ? [1e-4, 5e-4] : [2e-6, 2e-5]
  return {
    ...settings,
    learningRate: settings.learningRate ?? reinforcing,
    warmStart: { ...settings.warmStart, learningRate: settings.warmStart.learningRate ?? imitating },
  }
})

export type Settings = z.output<typeof Settings>
export type SettingsInput = z.input<typeof Settings>
