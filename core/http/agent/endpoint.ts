/** The agent endpoint's routes: OpenAI's chat and completions APIs, answered by the model with a task's tools. */

import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { type Context, Hono } from "hono"
import { bodyLimit } from "hono/body-limit"
import { describe } from "../../errors.ts"
import { notify } from "../../progress.ts"
import { deriveSeed } from "../../random.ts"
import type { Settings } from "../../run/settings.ts"
import type { TaskSet } from "../../task/task.ts"
import type { Guarded } from "../guard.ts"
import { MOST_BYTES } from "../json-app.ts"
import { findTask } from "../tasks.ts"
import { checkChoices, makeAdmission } from "./admission.ts"
import { type Agent, type Choice, type Ending, type Piece, playChoice } from "./choice.ts"
import { eventStream } from "./events.ts"
import { chatPrompt, type Prompt, rawPrompt } from "./prompts.ts"
import { type Asked, ChatRequest, CompletionRequest, readRequest } from "./protocol.ts"
import { errorResponse, Refusal } from "./refusal.ts"
import { CHAT, COMPLETION, choiceOf, usageOf, type Wording } from "./wording.ts"

interface Serving {
  readonly taskSet: TaskSet
  readonly settings: Settings
  readonly engine: Agent["engine"] | undefined
  readonly play: Agent["play"]
}

const NO_ENGINE = "This server has no engine. Start `tiltyard serve` with --engine, and --model or --engine-url."

const seconds = () => Math.floor(Date.now() / 1000)

const unexpected = (error: unknown) => new Refusal({ status: 500, message: describe(error) })

function noSuchTask(message: string): never {
  throw new Refusal({ status: 404, param: "task", code: "task_not_found", message })
}

export const makeAgentEndpoint = Effect.fnUntraced(function* ({ taskSet, settings, engine, play }: Serving) {
  const run = yield* FiberSet.makeRuntimePromise()
  const model = settings.model ?? taskSet.name
  const card = { id: model, object: "model", created: seconds(), owned_by: "tiltyard" }
  const admit = makeAdmission()
  let requests = 0

  /** Throws a `Refusal` unless this server has that model. */
  function agentFor(named = model): Agent {
    if (!engine) throw new Refusal({ status: 404, code: "no_engine", message: NO_ENGINE })
    if (named === model) return { engine, play }
    const message = `This server's model is "${model}".`
    throw new Refusal({ status: 404, param: "model", code: "model_not_found", message })
  }

  async function answer({ req }: Context, wording: Wording, asked: Asked, prompts: ReadonlyArray<Prompt>) {
    const agent = agentFor(asked.model)
    const head = { id: `${wording.prefix}-${crypto.randomUUID()}`, created: seconds(), model }
    const seed = asked.seed ?? deriveSeed(settings.seed, ++requests)
    const sampling = {
      temperature: asked.temperature ?? settings.sampling.temperature,
      topP: asked.top_p ?? settings.sampling.topP,
      maxTokens: asked.max_completion_tokens ?? asked.max_tokens ?? settings.sampling.maxTokens,
    }
    const all = prompts.flatMap((prompt) => Array.from({ length: asked.n }, () => prompt))
    const visit = await admit(req, all.length)

    /** The first failure cancels the other choices. `tell` gets each piece as it comes. */
    const playAll = (tell?: (index: number, piece: Piece, ending?: Ending) => void) =>
      Effect.forEach(
        all,
        (prompt, index) => {
          const choice: Choice = {
            ...prompt,
            id: `${head.id}:${index}`,
            seed: deriveSeed(seed, index),
            sampling,
            stops: asked.stop,
            passOn: tell && ((piece) => tell(index, piece)),
            onSharedEffect: visit.onSharedEffect,
          }
          return Effect.tap(playChoice(agent, choice), (ending) => Effect.sync(() => tell?.(index, ending, ending)))
        },
        { concurrency: "unbounded" },
      ).pipe(
        Effect.catchDefect((defect) => unexpected(defect)),
        Effect.tapError(({ status, message }) => (status < 500 ? Effect.void : notify(`A request failed: ${message}`))),
        Effect.mapError(visit.advise),
        visit.during,
      )

    const { signal } = req.raw
    if (!asked.stream) {
      const endings = await run(playAll(), { signal })
      const choices = endings.map((ending, index) =>
        choiceOf(index, wording.say("message", ending.text, { ...ending, role: "assistant" }), ending, ending),
      )
      return Response.json({ ...head, object: wording.whole, choices, usage: usageOf(endings, asked.n) })
    }

    const withUsage = asked.stream_options?.include_usage === true
    const chunk = { ...head, object: wording.chunk, ...(withUsage && { usage: null }) }
    const begun = new Set<number>()
    const { response, play } = eventStream((send) =>
      playAll((index, piece, ending) => {
        // Clients join each field's pieces, so the role comes once.
        const more = { reasoning: ending?.reasoning, ...(!begun.has(index) && { role: "assistant" as const }) }
        begun.add(index)
        send({ ...chunk, choices: [choiceOf(index, wording.say("delta", piece.text, more), piece, ending)] })
      }).pipe(
        Effect.map((endings) =>
          withUsage ? send({ ...chunk, choices: [], usage: usageOf(endings, asked.n) }) : undefined,
        ),
      ),
    )
    return Promise.race([response, run(play, { signal }).then(() => response)])
  }

  const app = new Hono<Guarded>({ strict: false })
  app.onError((error) => errorResponse(error instanceof Refusal ? error : unexpected(error)))
  const tooLarge = new Refusal({ status: 413, message: `A request may have ${MOST_BYTES} bytes at most.` })
  const bounded = bodyLimit({ maxSize: MOST_BYTES, onError: () => errorResponse(tooLarge) })

  for (const base of ["", "/v1"]) {
    app.post(`${base}/chat/completions`, bounded, async (context) => {
      const asked = readRequest(await context.req.text(), ChatRequest)
      const { engine } = agentFor(asked.model)
      return answer(context, CHAT, asked, [
        await chatPrompt(findTask(taskSet, asked.task, noSuchTask), asked.messages, engine),
      ])
    })
    app.post(`${base}/completions`, bounded, async (context) => {
      const asked = readRequest(await context.req.text(), CompletionRequest)
      const [{ engine }, task] = [agentFor(asked.model), findTask(taskSet, asked.task, noSuchTask)]
      checkChoices(asked.prompt.length * asked.n)
      const prompts: Array<Prompt> = []
      for (const text of asked.prompt) {
        // Encoding a large batch in one go would hold up every other request.
        if (prompts.length > 0) await new Promise((resolve) => setTimeout(resolve))
        prompts.push(rawPrompt(task, text, engine))
      }
      return answer(context, COMPLETION, asked, prompts)
    })
    app.get(`${base}/models`, (context) => {
      agentFor()
      return context.json({ object: "list", data: [card] })
    })
    app.get(`${base}/models/:model{.+}`, async (context, next) => {
      const named = context.req.param("model")
      // A task's server may be named "models", and the gateway has these routes for it.
      if (/^(mcp|sse)\/?$/.test(named)) return next()
      agentFor(named)
      return context.json(card)
    })
  }
  return app
})
