/** Any chat API in OpenAI's shape. It gives text and no tokens, so it serves evaluation only. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { ChatEngine } from "../../core/episode/engine.ts"
import { asFunctionTool, type Message, type Reply } from "../../core/episode/messages.ts"
import { replicated } from "../../core/episode/replicas.ts"
import { parseArguments } from "../../core/episode/tool-calls.ts"
import { BadInput, engineFault } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import type { Settings } from "../../core/run/settings.ts"
import { type Api, type ApiError, isContextFull, makeApis } from "./api.ts"
import { refusesImages, showsImages, withImagesApart, withoutImages } from "./openai-images.ts"

const Call = z.looseObject({
  id: z.string().nullish(),
  function: z.object({
    name: z.string(),
    arguments: z.union([z.string(), z.looseObject({}).transform((args) => JSON.stringify(args))]),
  }),
})

const Choice = z.object({
  message: z.object({
    content: z.string().nullish(),
    reasoning_content: z.string().nullish(),
    tool_calls: z.array(Call).nullish(),
  }),
  finish_reason: z.string().nullish(),
})

const Completion = z.object({
  choices: z.tuple([Choice]),
  usage: z.object({ prompt_tokens: z.number(), completion_tokens: z.number() }).nullish(),
})

const ASKED_TOO_MUCH = /max_tokens|max_completion_tokens|in the completion|output tokens/

export const openaiEngine = Effect.fnUntraced(function* ({ engineUrl, model }: Settings) {
  if (!model) return yield* new BadInput({ message: "The openai engine needs --model." })
  const address = engineUrl ?? process.env.OPENAI_BASE_URL ?? "https://api.openai.com"
  const apis = yield* makeApis(address, process.env.OPENAI_API_KEY)
  return yield* replicated(Arr.map(apis, (api) => ({ ...api, engine: engineAt(api, model) })))
})

function engineAt({ call, throttled }: Api, model: string): ChatEngine {
  // APIs differ in these two, and say so when they refuse.
  const dialect = { limit: "max_tokens", takesSeed: true }
  let warned = false

  function send(request: Parameters<ChatEngine["complete"]>[0]): Effect.Effect<z.output<typeof Completion>, ApiError> {
    const { limit, takesSeed } = dialect
    const body = {
      model,
      messages: withImagesApart(request.messages).map(acceptable),
      ...(request.tools.length > 0 ? { tools: request.tools.map(asFunctionTool) } : {}),
      temperature: request.temperature,
      top_p: request.topP,
      [limit]: request.maxTokens,
      ...(takesSeed ? { seed: request.seed } : {}),
    }
    return Effect.catch(call("chat/completions", Completion, body), (error) => {
      // These servers count the room asked for, so a shorter turn may still fit.
      if (isContextFull(error) && ASKED_TOO_MUCH.test(error.message) && request.maxTokens > 1) {
        return send({ ...request, maxTokens: Math.floor(request.maxTokens / 2) })
      }
      if (!isContextFull(error) && showsImages(request.messages) && refusesImages(error)) {
        const warn = warned
          ? Effect.void
          : notify(`Tools' images are left out wherever the API refuses them: ${error.message}`)
        warned = true
        return Effect.andThen(warn, send({ ...request, messages: withoutImages(request.messages) }))
      }
      if ((error.status !== 400 && error.status !== 422) || isContextFull(error)) return error
      if (limit === "max_tokens" && error.message.includes("max_completion_tokens"))
        dialect.limit = "max_completion_tokens"
      else if (takesSeed && /\bseed\b/.test(error.message)) dialect.takesSeed = false
      else return error
      return send(request)
    })
  }

  const complete: ChatEngine["complete"] = Effect.fnUntraced(
    function* (request) {
      const {
        choices: [{ message, finish_reason: finish }],
        usage,
      } = yield* send(request)
      if (finish === "abort" || finish === "error") return yield* engineFault(`The API ended a turn with "${finish}".`)
      const calls = (message.tool_calls ?? []).map((call, index) => ({
        ...call,
        id: call.id || `call_${request.messages.length}_${index}`,
        type: "function" as const,
      }))
      const reply: Reply = {
        role: "assistant",
        content: message.content ?? "",
        ...(message.reasoning_content ? { reasoning_content: message.reasoning_content } : {}),
        ...(calls.length > 0 ? { tool_calls: calls } : {}),
      }
      const { prompt_tokens: promptTokens = 0, completion_tokens: tokens = 0 } = usage ?? {}
      return { reply, cutShort: finish === "length", promptTokens, tokens }
    },
    Effect.catchTag("ApiError", (error) => (isContextFull(error) ? Effect.succeed(null) : engineFault(error.message))),
  )
  return { kind: "chat", complete, load: throttled }
}

/** Some servers refuse a history that holds their own broken JSON, which would turn the agent's slip into a fault. */
function acceptable(message: Message): Message {
  if (!("tool_calls" in message) || !message.tool_calls) return message
  const mended = message.tool_calls.map((call) =>
    call.function.arguments.trim() && parseArguments(call.function.arguments)
      ? call
      : { ...call, function: { ...call.function, arguments: "{}" } },
  )
  return { ...message, tool_calls: mended }
}
