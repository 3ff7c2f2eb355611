/** Makes one engine of the servers at `--engine-url`, each of which is a replica. */
import { basename } from "node:path"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type * as HttpClient from "effect/http/HttpClient"
import type { TokenEngine } from "../../core/episode/engine.ts"
import type { Format } from "../../core/episode/formats/format.ts"
import { replicated } from "../../core/episode/replicas.ts"
import { BadInput, RunFailed } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import type { Settings } from "../../core/run/settings.ts"
import type { ApiError } from "./api.ts"
import { PUBLISHED, type TokenServer } from "./token-server.ts"
import { formatIn, tokenizerFolder } from "./tokenizer-files.ts"
import { sampleTurn } from "./turn.ts"

export type Connect<Server> = (
  address: string,
  settings: Settings,
) => Effect.Effect<Server, ApiError | BadInput, HttpClient.HttpClient>

export const connectAll = Effect.fnUntraced(function* <Server>(connect: Connect<Server>, settings: Settings) {
  const [first, ...others] = [settings.engineUrl ?? []].flat()
  if (!first) return yield* new BadInput({ message: `The ${settings.engine} engine needs --engine-url.` })
  return yield* Effect.forEach(Arr.make(first, ...others), (address) => connect(address, settings), {
    concurrency: "unbounded",
  }).pipe(Effect.catchTag("ApiError", ({ message }) => new RunFailed({ message })))
})

const SAMPLE = "Sixty zippers, 1984 jugs of café crème, 你好"

/** False if the server cannot say. */
const sharesTokenizer = Effect.fnUntraced(function* (server: TokenServer, format: Format) {
  const text = yield* server.decode([...format.prompt([{ role: "user", content: SAMPLE }], [])])
  if (text === undefined || text.includes(SAMPLE)) return text !== undefined
  const message = `${server.api.name} reads token ids otherwise than ${server.tokenizer} writes them. Name its model with --model.`
  return yield* new BadInput({ message })
})

export const engineOn = Effect.fnUntraced(function* (servers: Arr.NonEmptyReadonlyArray<TokenServer>, format: Format) {
  // The least, or how far an episode gets would depend on its replica.
  const contextLength = Math.min(...servers.map((server) => server.contextLength))
  const replica = Effect.fnUntraced(function* (server: TokenServer) {
    const sameTokenizer = yield* sharesTokenizer(server, format)
    const { name, ping, throttled } = server.api
    const engine: TokenEngine = {
      kind: "tokens",
      format,
      contextLength,
      borrowsPrompt: true,
      generate: (request) => sampleTurn(server, request, sameTokenizer),
      load: Effect.flatMap(throttled, (full) => (full ? Effect.succeed(full) : server.load)),
    }
    return { name, ping, engine }
  })
  return yield* replicated(yield* Effect.forEach(servers, replica, { concurrency: "unbounded" }))
})

/** An engine for servers whose weights are not ours to change. */
export const serverEngine = (connect: Connect<TokenServer & { readonly id: string }>) =>
  Effect.fnUntraced(function* (settings: Settings) {
    const servers = yield* connectAll(connect, settings)
    const [first] = servers
    // Hosts may keep one model at different paths.
    const other = servers.find(({ model }) => basename(model) !== basename(first.model))
    if (other) {
      const has = `${first.api.name} has ${basename(first.model)} and ${other.api.name} has ${basename(other.model)}`
      return yield* new BadInput({ message: `Replicas serve one model, but ${has}.` })
    }
    for (const { api, label } of servers.filter((server) => server.label?.startsWith(PUBLISHED))) {
      yield* notify(`Warning: ${api.name} has the weights that a run left there (${label}), not its model's own.`)
    }

    const { model } = settings
    const tokenizer = model === undefined || model === first.id ? first.tokenizer : model
    const folder = yield* Effect.catch(tokenizerFolder(tokenizer), (error) =>
      model === first.id && model !== tokenizer ? tokenizerFolder(model) : error,
    )
    const format = yield* formatIn(folder, tokenizer, settings.format)
    return yield* engineOn(
      Arr.map(servers, (server) => ({ ...server, tokenizer })),
      format,
    )
  })
