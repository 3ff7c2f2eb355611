/** Starts, watches and stops the Python process that holds the local model. When it dies, every request fails at once. */
import { existsSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { BadInput, RunFailed } from "../../core/errors.ts"
import { report, waitingFor } from "../../core/progress.ts"
import type { Settings } from "../../core/run/settings.ts"
import { enginePython, pythonPackage } from "../host/python.ts"
import { linesOf, sendLine, spawn } from "../host/spawn.ts"

export const DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

const Reply = z.object({ id: z.int(), result: z.unknown().optional(), error: z.string().optional() })

const Unusable = z.object({ unusable: z.string() })

const Loaded = z.union([
  z.object({
    folder: z.string(),
    device: z.string(),
    contextLength: z.int().nullable(),
    sharesPrefixes: z.boolean(),
    slots: z.int(),
  }),
  Unusable,
])

const KEPT_LINES = 12

/** By default PyTorch's threads spin while they wait, which takes the cores from a worker beside them. */
const SHARING_CORES = { OMP_WAIT_POLICY: "PASSIVE" }

const connect = Effect.fnUntraced(
  function* (alone: boolean) {
    const python = yield* enginePython
    const env = { ...(alone ? {} : SHARING_CORES), ...process.env, PYTHONPATH: pythonPackage }
    const worker = yield* spawn([python, "-P", "-m", "tiltyard.local"], env)
    const pending = new Map<number, Deferred.Deferred<unknown, RunFailed>>()
    const died = yield* Deferred.make<never, RunFailed>()
    const lastLines: Array<string> = []
    let nextId = 0

    const readLog = Stream.runForEach(linesOf(worker.stderr), (line) =>
      line.includes("%|")
        ? report({ type: "detail", text: line.replace(/\|.*\|/, "") })
        : Effect.sync(() => lastLines.push(line) > KEPT_LINES && lastLines.shift()),
    )
    const readReplies = Stream.runForEach(linesOf(worker.stdout), (line) => {
      const { id, result, error } = Reply.parse(JSON.parse(line))
      const outcome =
        error === undefined ? Effect.succeed(result) : new RunFailed({ message: `The local engine: ${error}` })
      const waiter = pending.get(id)
      return waiter ? Deferred.complete(waiter, outcome) : Effect.void
    })
    yield* Effect.all([worker.exit, readLog, readReplies], { concurrency: "unbounded" }).pipe(
      Effect.flatMap(([code]) => {
        const hint = code === 137 ? " It was killed, perhaps for want of memory." : ""
        return new RunFailed({
          message: `The local engine exited with code ${code}.${hint}\n${lastLines.join("\n")}`.trim(),
        })
      }),
      Deferred.into(died),
      Effect.forkScoped,
    )

    const send = (id: number, method: string, params: object) =>
      sendLine(worker, JSON.stringify({ id, method, params }))
    const request = <A>(method: string, params: object, result: z.ZodType<A>): Effect.Effect<A, RunFailed> =>
      Effect.suspend(() => {
        const [id, reply] = [nextId++, Deferred.makeUnsafe<unknown, RunFailed>()]
        pending.set(id, reply)
        return send(id, method, params).pipe(
          Effect.andThen(Effect.raceFirst(Deferred.await(reply), Deferred.await(died))),
          Effect.map((value) => result.parse(value)),
          Effect.onInterrupt(() => send(nextId++, "cancel", { request: id })),
          Effect.ensuring(Effect.sync(() => pending.delete(id))),
        )
      })
    return { request, isAlive: () => !Deferred.isDoneUnsafe(died) }
  },
  Effect.mapError(({ message }) => new RunFailed({ message })),
)

/** A folder's absolute path, or a name on the hub. */
function locate(model: string): Effect.Effect<string, BadInput> {
  if (!existsSync(model) && !/^[./~]|\/.*\//.test(model)) return Effect.succeed(model)
  if (existsSync(join(model, "config.json"))) return Effect.succeed(resolve(model))
  return new BadInput({ message: `--model: ${model} is not a model's folder: it has no config.json.` })
}

/** Installs the engine and downloads a model without loading it, and gives the model's folder. */
export const fetchModel = Effect.fnUntraced(function* (model: string) {
  const params = { model: yield* locate(model) }
  yield* report({ type: "phase", name: `fetching ${model}` })
  const { request } = yield* connect(true)
  const found = yield* request("fetch", params, z.union([z.string(), Unusable])).pipe(
    waitingFor(`${model} to download`),
  )
  return typeof found === "string"
    ? found
    : yield* new BadInput({ message: `${model} cannot be fetched: ${found.unusable}` })
}, Effect.scoped)

/** A `follower` only samples, from the weights that a `trainer` hands it. */
type Role = "sampler" | "follower" | "trainer"

const startWorker = Effect.fnUntraced(function* (settings: Settings, role: Role, device?: string, alone = false) {
  const { model = DEFAULT_MODEL, seed, loraRank, topLayers, microBatchTokens, momentum } = settings
  const located = yield* locate(model)
  const worker = yield* connect(alone)
  const adapting = role === "sampler" ? null : { lora_rank: loraRank, top_layers: topLayers ?? null }
  const training = role === "trainer" ? { micro_batch_tokens: microBatchTokens, momentum } : null
  const params = { model: located, seed, device, adapting, training }
  const loaded = yield* worker.request("load", params, Loaded).pipe(waitingFor(`${model} to load`))
  if ("unusable" in loaded) return yield* new BadInput({ message: `${model} cannot be loaded: ${loaded.unusable}` })
  return { ...loaded, ...worker, model }
})

export type Worker = Effect.Success<ReturnType<typeof startWorker>>

const loading = <A, E, R>({ model = DEFAULT_MODEL }: Settings, work: Effect.Effect<A, E, R>) =>
  report({ type: "phase", name: `loading ${model}` }).pipe(
    Effect.andThen(work),
    Effect.tap(report({ type: "detail", text: "" })),
  )

function startReplicas(settings: Settings, role: Role, byDefault: string | undefined) {
  const [first = byDefault, ...others] = settings.engineDevices ?? []
  const start = (device?: string) => startWorker(settings, role, device, role === "sampler" && others.length === 0)
  return Effect.forEach(Arr.make(first, ...others), start, { concurrency: "unbounded" })
}

export const startSamplers = (settings: Settings) =>
  loading(settings, startReplicas(settings, "sampler", settings.device))

/** For an engine that is a server. */
export const startTrainer = (settings: Settings) => loading(settings, startWorker(settings, "trainer", settings.device))

/** With no followers, the trainer samples too. */
export function startTraining(settings: Settings) {
  const apart = settings.placement === "async" || settings.engineDevices !== undefined
  const trainer = startWorker(settings, "trainer", settings.device, !apart)
  const followers: Effect.Effect<ReadonlyArray<Worker>, BadInput | RunFailed, Effect.Services<typeof trainer>> = apart
    ? startReplicas(settings, "follower", settings.device)
    : Effect.succeed([])
  return loading(settings, Effect.all({ trainer, followers }, { concurrency: 2 }))
}
