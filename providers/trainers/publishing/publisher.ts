/** Hands the local trainer's weights to servers, through a folder in the run that they read too. */
import { readdir, rm } from "node:fs/promises"
import { dirname, join, resolve } from "node:path"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { Format } from "../../../core/episode/formats/format.ts"
import { describe, RunFailed } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { type Api, ApiError, retrying } from "../../engines/api.ts"
import type { Worker } from "../../engines/local-worker.ts"
import { listModels } from "../../engines/served-model.ts"
import { PUBLISHED } from "../../engines/token-server.ts"
import { makeFolder } from "../../host/folders.ts"
import { makeGate } from "./gate.ts"
import { makeJudge, PROBE_TOKENS } from "./probe.ts"
import type { Reloading, Weights } from "./reloading.ts"

const Scored = z.object({ logprobs: z.array(z.number()) })

const PING_MILLIS = 10_000
const MISSED_PINGS = 3
const PROBE_TRIES = 5

/** A reload may take any time, but a host that loses power closes no connection. */
const silenceOf = Effect.fnUntraced(function* ({ name, ping }: Api) {
  for (let missed = 0; missed < MISSED_PINGS; ) {
    yield* Effect.sleep(PING_MILLIS)
    const answered = Effect.timeoutOrElse(ping, { duration: PING_MILLIS, orElse: () => Effect.succeed(false) })
    missed = (yield* answered) ? 0 : missed + 1
  }
  return yield* new ApiError({ message: `${name} has stopped answering.` })
})

const briefly = <A, E>(work: Effect.Effect<A, E>) =>
  work.pipe(Effect.interruptible, Effect.timeout(5000), Effect.ignore)

const onDisk = <A>(work: () => Promise<A>) =>
  Effect.tryPromise({ try: work, catch: (error) => new RunFailed({ message: describe(error) }) })

/** Also those that a killed sitting of this run left. */
const unloadOthers = Effect.fnUntraced(function* ({ server, unload }: Reloading, home: string, keep?: string) {
  for (const { id, parent, root } of yield* listModels(server.api)) {
    if (parent && root && dirname(root) === home && id !== keep) yield* unload(id)
  }
})

function makeReceiver(reloading: Reloading, worker: Pick<Worker, "request">, prompt: Int32Array) {
  const { server, pause, resume, load } = reloading
  const [gate, judge] = [makeGate(server), makeJudge()]

  const verify = Effect.fnUntraced(function* ({ name, isAdapter }: Weights) {
    const greedy = { prompt, maxTokens: PROBE_TOKENS, temperature: 0, topP: 1, stopIds: [], seed: 0 }
    // Another run's pause may abort it.
    const { ids, logprobs } = yield* Effect.repeat(server.sample(greedy, isAdapter ? name : undefined), {
      while: ({ finish }) => finish === "abort",
      times: PROBE_TRIES,
    })
    const scoring = worker.request("score", { prompt: [...prompt], response: ids }, Scored)
    const why = judge({ ids, server: logprobs, trainer: ids.length > 0 ? (yield* scoring).logprobs : [] })
    if (why) return yield* new RunFailed({ message: why })
  })

  const swap = Effect.fnUntraced(function* (weights: Weights) {
    yield* pause.pipe(
      Effect.andThen(gate.drain),
      Effect.andThen(load(weights)),
      Effect.andThen(retrying(resume)),
      // Left paused, it would serve no one else either.
      Effect.onError(() => briefly(resume)),
    )
    yield* verify(weights)
    if (weights.isAdapter) yield* unloadOthers(reloading, dirname(weights.folder), weights.name)
  })

  /** Gives why not, if the server cannot be reached. Any other failure stops the run. */
  const receive = (weights: Weights) =>
    gate.changeTo(weights, Effect.raceFirst(swap(weights), silenceOf(server.api))).pipe(
      Effect.as(undefined),
      Effect.catch((error) => {
        const message = `${server.api.name} did not take version ${weights.version} from ${weights.folder}: ${error.message}`
        const isDown = error._tag === "ApiError" && error.status === undefined
        return isDown ? Effect.succeed(message) : new RunFailed({ message })
      }),
    )
  return { server: gate.server, receive }
}

export const makePublisher = Effect.fnUntraced(function* (
  servers: Arr.NonEmptyReadonlyArray<Reloading>,
  worker: Pick<Worker, "request">,
  format: Format,
  isAdapter: boolean,
) {
  const prompt = format.prompt([{ role: "user", content: "Make up a strange sentence." }], [])
  const receivers = Arr.map(servers, (each) => makeReceiver(each, worker, prompt))
  let home: string | undefined

  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      const folder = home
      if (!folder) return
      const unload = (each: Reloading) => briefly(unloadOthers(each, folder))
      if (isAdapter) yield* Effect.forEach(servers, unload, { concurrency: "unbounded" })
      yield* Effect.ignore(onDisk(() => rm(folder, { recursive: true, force: true })))
    }),
  )

  const publish = Effect.fnUntraced(function* (version: number, scratch: string) {
    const parent = resolve(scratch, "published")
    home = parent
    // Never the same twice, since a server caches prefixes by an adapter's name.
    const name = `${PUBLISHED}${version}-${crypto.randomUUID().slice(0, 8)}`
    const weights = { name, version, folder: join(parent, name), isAdapter }
    yield* onDisk(async () => makeFolder(parent)).pipe(
      Effect.andThen(worker.request(isAdapter ? "save_adapter" : "save", { folder: weights.folder }, z.unknown())),
      Effect.mapError(({ message }) => new RunFailed({ message: `${weights.folder} cannot be written. ${message}` })),
    )
    const outcomes = yield* Effect.forEach(receivers, ({ receive }) => receive(weights), { concurrency: "unbounded" })
    const down = outcomes.filter((why) => why !== undefined)
    if (down.length === receivers.length) return yield* new RunFailed({ message: down.join("\n") })
    for (const why of down) yield* notify(`${why} It gets no requests until it takes a later one.`)

    const old = (yield* onDisk(() => readdir(parent))).filter((each) => each !== name)
    for (const each of old) yield* onDisk(() => rm(join(parent, each), { recursive: true, force: true }))
  })
  return { servers: Arr.map(receivers, ({ server }) => server), publish }
})
