/** A policy that says what a test tells it to, on a tokenizer of single bytes. It runs anywhere that core/ does. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { makeVocabulary } from "../../core/episode/vocabulary.ts"
import { Engine, hermes, makeTasks, Pool, requestsFor, rollout } from "../../core/index.ts"

const printable = (byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173)
let spare = 256
const vocab = Object.fromEntries(
  Array.from({ length: 256 }, (_, byte) => [String.fromCodePoint(printable(byte) ? byte : spare++), byte]),
)
const byteLevel = { type: "ByteLevel", add_prefix_space: false, use_regex: false }

export const END = 257

export const byteTokenizer = {
  tokenizer: {
    added_tokens: ["<|im_start|>", "<|im_end|>"].map((content, at) => ({ id: 256 + at, content, special: true })),
    model: { type: "BPE", vocab, merges: [] },
    normalizer: null,
    post_processor: null,
    pre_tokenizer: byteLevel,
    decoder: byteLevel,
  },
  config: {
    eos_token: "<|im_end|>",
    chat_template:
      "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}" +
      "{{ '<|im_start|>assistant\n' }}",
  },
}

export const sampling = { temperature: 1, topP: 1, maxTokens: 2000 }

export const call = (name, args = {}) => `<tool_call>\n${JSON.stringify({ name, arguments: args })}\n</tool_call>`

/** `script` is a list of turns, or a function from the turn's number, the text so far and the seed to text or an Effect. */
export function scripted(script, overrides = {}) {
  const vocabulary = makeVocabulary(byteTokenizer, [])
  const generate = Effect.fnUntraced(function* ({ prompt, maxTokens, seed }) {
    const text = vocabulary.decode(prompt)
    const turn = text.split("<|im_start|>assistant\n").length - 2
    const said = Array.isArray(script) ? (script[turn] ?? "done") : script(turn, text, seed)
    const reply = typeof said === "string" ? said : yield* said
    const ids = Int32Array.of(...new TextEncoder().encode(reply), END).slice(0, maxTokens)
    return { ids, logprobs: new Float32Array(ids.length).fill(-0.5), version: 7 }
  })
  return { kind: "tokens", format: hermes(byteTokenizer), contextLength: 1_000_000, generate, ...overrides }
}

export const passes = { type: "function", run: () => true }

/** Collects what a rollout emits, and the error that it ends with, if any. */
export const playTasks = Effect.fnUntraced(function* (tasks, engine, options = {}) {
  const { samples = 1, environments = 4, stages, faults = { delayMillis: 1 } } = options
  const requests = Stream.fromIterable(requestsFor(tasks, { seed: 0, step: 0, samples, sampling }))
  const episodes = []
  const error = yield* rollout(requests, { stages, faults }).pipe(
    Stream.runForEach((episode) => Effect.sync(() => episodes.push(episode))),
    Effect.provide(Layer.merge(Pool.layer(environments, options.pool), Layer.succeed(Engine, engine))),
    Effect.match({ onSuccess: () => undefined, onFailure: (error) => error }),
  )
  return { episodes, episode: episodes[0], error }
})

export const playFile = (file, engine, options = {}) =>
  Effect.flatMap(makeTasks({ instruction: "Go.", evaluators: [passes], ...file }, options.source), ({ tasks }) =>
    playTasks(tasks, engine, options),
  )

export const observations = (episode) =>
  episode.messages.filter(({ role }) => role === "tool").map(({ content }) => content)
