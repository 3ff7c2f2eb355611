/** A tool that takes `<do>…</do>`, and a policy whose engine never stops on a string. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { END, playFile, scripted } from "./scripted.ts"

/** `answer` gives the observation, a whole step, or an Effect of either. */
export function doer(answer = (body) => `[${body}]`, syntax = {}) {
  const seen = []
  const act = (action, extra) => {
    seen.push({ action, extra })
    const given = answer(action.slice(action.lastIndexOf("<do>") + 4, action.lastIndexOf("</do>")))
    return Effect.map(Effect.isEffect(given) ? given : Effect.succeed(given), (step) => ({
      ...{ observation: step, done: false, valid: true },
      ...(step.observation !== undefined && step),
    }))
  }
  const accepts = (action) => Effect.succeed(action.includes("<do>"))
  const tools = [{ name: "do", description: "Listed.", parameters: {}, call: () => Effect.die("not called") }]
  const kit = {
    syntax: { usage: "Write <do>.", stops: ["</do>"], accepts, ...syntax },
    start: () => Effect.succeed({ tools, act }),
  }
  return { seen, builtins: { doer: { Options: z.looseObject({}), open: () => Effect.succeed(kit) } } }
}

export const DOING = { mcpServers: { it: { builtin: "doer" } }, actions: {}, tools: undefined }

/** A turn is its ids, or text that the end token follows. */
export function saying(turns, overrides = {}) {
  const requests = []
  const generate = (request) =>
    Effect.sync(() => {
      const turn = turns[requests.push(request) - 1] ?? "done"
      const all = typeof turn === "string" ? [...new TextEncoder().encode(turn), END] : turn
      const ids = Int32Array.from(all).slice(0, request.maxTokens)
      const versions = ids.map((_, at) => at)
      return { ids, logprobs: Float32Array.from(ids, (id) => -id), version: 0, versions }
    })
  return { ...scripted([], { generate, ...overrides }), requests }
}

export async function playActions(file, engine, { builtins, seen } = doer(), source = {}) {
  const options = { source: { builtins, ...source }, faults: { retries: 0 } }
  const played = await Effect.runPromise(playFile({ ...DOING, ...file }, engine, options))
  return { ...played, ...played.episode.sequences[0], seen, requests: engine.requests }
}
