/** The requests of OpenAI's chat and completions APIs. No field that would change the answer is dropped in silence. */
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import type { PromptMessage } from "../../episode/messages.ts"
import { fieldName, parseOptions, problemsOf } from "../../problems.ts"
import { invalid, Refusal } from "./refusal.ts"

const HARMLESS = new Set([
  ...["user", "safety_identifier", "metadata", "store", "service_tier", "prediction", "parallel_tool_calls"],
  ...["prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"],
])

/** Fields that are taken only with a value that asks for nothing, as JSON. The last few are vLLM's. */
const NEUTRAL = new Map(
  Object.entries({
    tools: ["[]"],
    functions: ["[]"],
    tool_choice: ['"auto"'],
    function_call: ['"auto"'],
    logprobs: ["false"],
    top_logprobs: ["0"],
    frequency_penalty: ["0"],
    presence_penalty: ["0"],
    logit_bias: ["{}"],
    response_format: ['{"type":"text"}'],
    modalities: ['["text"]'],
    echo: ["false"],
    suffix: ['""'],
    best_of: ["1"],
    top_k: ["-1", "0"],
    min_p: ["0"],
    repetition_penalty: ["1"],
  }),
)

const OWN_TOOLS = "the model calls the task's tools on the server, and cannot call the client's."

const Count = z.int().positive()
/** Harnesses write a tiny number for greedy sampling, and logits divided by it may overflow. */
const Temperature = z
  .number()
  .min(0)
  .max(2)
  .transform((value) => (value < 1e-5 ? 0 : value))
const Stop = z.string().min(1).max(256)

const shared = {
  model: z.string().optional(),
  task: z.string().optional(),
  n: Count.max(128).default(1),
  temperature: Temperature.optional(),
  top_p: z.number().gt(0).max(1).optional(),
  max_tokens: Count.optional(),
  max_completion_tokens: Count.optional(),
  seed: z.number().refine(Number.isInteger, "must be an integer.").optional(),
  stop: z.union([Stop.transform((stop) => [stop]), z.array(Stop).max(16)]).default([]),
  stream: z.boolean().default(false),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).optional(),
}

const Part = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({
      type: z.literal("image_url"),
      // Anything else would have this server, or the engine's, open a file or an address for the client.
      image_url: z.object({ url: z.string().startsWith("data:", "must be a data: URL.") }),
    }),
  ],
  { error: "must be text or image_url." },
)

const Message = z
  .object({
    role: z.enum(["system", "developer", "user", "assistant"], {
      error: ({ input }) => (input === "tool" || input === "function" ? OWN_TOOLS : undefined),
    }),
    tool_calls: z.array(z.unknown()).max(0, OWN_TOOLS).nullish(),
    function_call: z.null({ error: OWN_TOOLS }).optional(),
    content: z.union([z.string(), z.array(Part)], { error: "must be text, or a list of parts." }),
  })
  .transform(({ role, content }): PromptMessage => ({ role: role === "developer" ? "system" : role, content }))

export const ChatRequest = z.object({
  ...shared,
  messages: z.array(Message).refine((all) => all.some(({ role }) => role === "user"), "needs one of the user's."),
})

const TEXT = "must be text, or a list of texts. Token ids are not taken."
const Prompt = z.string({ error: TEXT }).min(1)

export const CompletionRequest = z.object({
  ...shared,
  prompt: z.union([Prompt.transform((prompt) => [prompt]), z.array(Prompt).min(1)], { error: TEXT }),
})

export type Asked = z.output<z.ZodObject<typeof shared>>

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/** Throws a `Refusal`. */
export function readRequest<Schema extends z.ZodObject>(text: string, schema: Schema): z.output<Schema> {
  const body = parseJson(text)
  if (!Predicate.isObject(body)) throw new Refusal({ status: 400, message: "The body is not a JSON object." })
  const given = Object.entries(body).filter(([, value]) => value !== null)
  for (const [field, value] of given) {
    if (Object.hasOwn(schema.shape, field) || HARMLESS.has(field)) continue
    const neutral = NEUTRAL.get(field)
    if (neutral?.includes(JSON.stringify(value))) continue
    const why = neutral ? `only ${neutral.join(" or ")} is supported here.` : "is not supported here."
    throw invalid(field.slice(0, 100), /^(tool|function)/.test(field) ? OWN_TOOLS : why, "unsupported_parameter")
  }
  const parsed = schema.safeParse(Object.fromEntries(given), parseOptions)
  if (parsed.success) return parsed.data
  const [{ path = [], message = "" } = {}] = problemsOf(parsed.error.issues)
  throw new Refusal({ status: 400, param: fieldName(path), code: "invalid_value", message })
}
