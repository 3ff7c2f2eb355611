/** One request for a verdict, to a chat API in OpenAI's shape. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import type { Judgement } from "../../../core/task/evaluators/evaluator.ts"
import { Setback } from "../../tools/services/line.ts"
import { type Answer, type Ask, jsonOrNothing } from "../../tools/services/service.ts"
import type { Address } from "./address.ts"
import type { Brief } from "./brief.ts"

export interface ChatOptions extends Address {
  readonly seconds: number
  readonly maxTokens: number
  readonly parameters: Readonly<Record<string, unknown>>
}

/** What APIs differ in, from the best. OpenAI's reasoning models refuse `max_tokens`. */
export const DIALECTS = (["json_schema", "json_object", undefined] as const).flatMap((format) =>
  ["max_completion_tokens", "max_tokens"].map((limit) => ({ format, limit })),
)

export type Dialect = (typeof DIALECTS)[number]

/** The judge was reached and gave no verdict, which the text that it was sent may have caused. */
export interface Miss {
  readonly missed: "refused" | "crashed" | "unreadable"
  readonly why: string
}

/** A content filter, a full context, a firewall, or a parameter that the server lacks. */
const REFUSALS = [400, 403, 413, 422, 451]

const Completion = z.object({
  choices: z.tuple([
    z.object({
      message: z.object({ content: z.string().nullish(), refusal: z.string().nullish() }).nullish(),
      finish_reason: z.string().nullish(),
    }),
  ]),
})

/** The reply must be the verdict alone, after any thought: amid other words it may be a quotation of the answer. */
function verdictIn(content: string): unknown {
  const said = content.split("</think>").at(-1)?.trim() ?? ""
  const isFenced = said.startsWith("```") && said.endsWith("```")
  return jsonOrNothing(content) ?? jsonOrNothing(isFenced ? said.slice(3, -3).replace(/^json/i, "") : said)
}

function outcomeOf({ status, text, json }: Answer, brief: Brief): Judgement | Miss | Fault | undefined {
  const why = `answered ${status}: ${text.slice(0, 300)}`
  if (status === 429 && text.includes("insufficient_quota")) return environmentFault(why)
  if (REFUSALS.includes(status) || (status === 500 && text.includes("response_format")))
    return { missed: "refused", why }
  if (status === 500) return { missed: "crashed", why }
  const choice = status === 200 ? Completion.safeParse(json).data?.choices[0] : undefined
  // A router reports its provider's failures with a 200.
  if (!choice)
    return status === 200 && (Object(json).error || Object(json).choices) ? { missed: "crashed", why } : undefined
  const { message, finish_reason: finish } = choice
  if (finish === "abort" || finish === "error") return { missed: "crashed", why: `ended its reply with "${finish}"` }
  if (finish === "length") return { missed: "unreadable", why: "used up `maxTokens`" }
  const said = JSON.stringify((message?.refusal || message?.content || "").slice(0, 300))
  return brief.read(verdictIn(message?.content ?? "")) ?? { missed: "unreadable", why: `said ${said} (${finish})` }
}

/** With `patient`, a crash is a miss only once the service's retries are spent. */
export function requestVerdict(
  ask: Ask,
  { model, apiKey, seconds, maxTokens, parameters }: ChatOptions,
  brief: Brief,
  { answer, dialect: { format, limit }, patient }: { answer: string; dialect: Dialect; patient: boolean },
): Effect.Effect<Judgement | Miss, Fault> {
  const schema = format === "json_schema" && { json_schema: { name: "verdict", strict: true, schema: brief.schema } }
  const body = {
    ...parameters,
    model,
    messages: brief.messages(answer),
    [limit]: maxTokens,
    ...(format && { response_format: { type: format, ...schema } }),
  }
  return Effect.suspend(() => {
    let crash: Miss | undefined
    function read(reply: Answer) {
      const outcome = outcomeOf(reply, brief)
      crash = patient && outcome && "missed" in outcome && outcome.missed === "crashed" ? outcome : undefined
      return crash ? new Setback({ message: crash.why }) : outcome
    }
    const headers = apiKey ? { authorization: `Bearer ${apiKey}` } : {}
    return Effect.catch(ask({ headers, body, seconds, read }), (fault) => (crash ? Effect.succeed(crash) : fault))
  })
}
