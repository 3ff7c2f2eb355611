/**
 * A simulated engine, machine and task, for the real pool, rollout and agent loop to run on.
 * - The engine has slots, each of which samples at one speed, and a queue for them.
 * - Starting an environment waits, and then takes CPU, which all share. So do tools and evaluating.
 * - An environment takes memory, and fails to start without it. A start that takes 60 s times out.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { type Sandbox, Sandboxes } from "../../core/environment/sandbox.ts"
import { within } from "../../core/environment/start-limit.ts"
import { Engine, type TokenEngine } from "../../core/episode/engine.ts"
import type { Format } from "../../core/episode/formats/format.ts"
import { environmentFault } from "../../core/errors.ts"
import { deriveSeed } from "../../core/random.ts"
import { Level } from "../../core/rollout/level.ts"
import { Machine } from "../../core/rollout/machine.ts"
import type { TaskFile } from "../../core/task/schema.ts"

/** Means, in seconds, of log-normal times. */
export interface Costs {
  readonly turns: number
  readonly turnAtEngine: number
  readonly tool: number
  /** The standard deviation of the logarithm of a tool's time. All other times have 0.4. */
  readonly toolSpread: number
  readonly toolCpu: number
  readonly acquireWait: number
  readonly acquireCpu: number
  readonly evaluateWait: number
  readonly evaluateCpu: number
}

export interface Hardware {
  readonly slots: number
  readonly cores: number
  /** How many environments the memory holds. */
  readonly room: number
  /** Whether the engine says how many requests wait. */
  readonly reportsLoad: boolean
  /** As when the environments are on another host. */
  readonly hidesMemory?: boolean
}

const [ANSWER, CALL, END] = [0, 1, 2]
const TOKENS_A_SECOND = 10
const CPU_SLICE_SECONDS = 1

/** An episode's ids are: one for the prompt; and for each turn its kind, filler, `END`, and one for the observation. */
const format: Format = {
  stopIds: [END],
  prompt: () => Int32Array.of(ANSWER),
  observation: () => Int32Array.of(ANSWER),
  write: () => Int32Array.of(ANSWER, END),
  parse: ([kind, seed]) =>
    kind === CALL
      ? { content: "", calls: [{ name: "work", arguments: `{"seed":${seed}}` }] }
      : { content: String(seed), calls: [] },
}

export function logNormal(mean: number, seed: number, spread = 0.4): number {
  const uniform = (salt: number) => (deriveSeed(seed, salt) + 1) / 2 ** 31
  const normal = Math.sqrt(-2 * Math.log(uniform(0))) * Math.cos(2 * Math.PI * uniform(1))
  return mean * Math.exp(spread * normal - spread ** 2 / 2)
}

export const sampling = { temperature: 1, topP: 1, maxTokens: 1e5 }

export const seconds = Effect.map(Clock.currentTimeMillis, (millis) => millis / 1000)

/** `costs` may change with the time. */
export const makeWorld = Effect.fnUntraced(function* (hardware: Hardware, costs: (time: number) => Costs) {
  const clock = yield* Clock.Clock
  const now = () => clock.currentTimeMillisUnsafe() / 1000
  const run = Effect.runPromiseWith(yield* Effect.context())
  const [slots, cores] = [yield* Semaphore.make(hardware.slots), yield* Semaphore.make(hardware.cores)]
  const [requests, running, computing, alive] = [new Level(now), new Level(now), new Level(now), new Level(now)]
  const state = { version: 0, starts: 0 }

  const spend = Effect.fnUntraced(function* (wait: number, cpu: number, seed: number) {
    if (wait > 0) yield* Effect.sleep(logNormal(wait, seed) * 1000)
    for (let left = logNormal(cpu, seed + 1); left > 0; left -= CPU_SLICE_SECONDS) {
      yield* cores.withPermit(computing.during(Effect.sleep(Math.min(left, CPU_SLICE_SECONDS) * 1000)))
    }
  })

  const generate: TokenEngine["generate"] = Effect.fnUntraced(function* ({ prompt, seed }) {
    const { turns, turnAtEngine } = costs(now())
    const time = logNormal(turnAtEngine, seed)
    const ids = new Int32Array(Math.max(3, Math.round(time * TOKENS_A_SECOND))).fill(CALL)
    ids.set([prompt.filter((id) => id === END).length + 1 < turns ? CALL : ANSWER, Math.max(seed, END + 1)])
    ids[ids.length - 1] = END
    const { version } = state
    yield* requests.during(slots.withPermit(running.during(Effect.sleep(time * 1000))))
    return { ids, logprobs: null, version }
  })
  const load = Effect.sync(() => ({ running: running.count, waiting: requests.count - running.count }))
  const engine: TokenEngine = {
    kind: "tokens",
    format,
    contextLength: 1e6,
    generate,
    ...(hardware.reportsLoad && { load }),
  }

  const open = Effect.fnUntraced(function* () {
    if (alive.count >= hardware.room) return yield* environmentFault("out of memory")
    yield* Effect.acquireRelease(
      Effect.sync(() => alive.enter()),
      (leave) => Effect.sync(leave),
    )
    const { acquireWait, acquireCpu } = costs(now())
    yield* spend(acquireWait, acquireCpu, 2 * state.starts++).pipe(within(60, "The start"))
    return sandbox
  })

  let before = { time: now(), busy: 0 }
  function read() {
    const after = { time: now(), busy: computing.read().seconds / hardware.cores }
    const cpu = (after.busy - before.busy) / (after.time - before.time) || 0
    before = after
    return { cpu, freeMemory: hardware.room - (hardware.hidesMemory ? 0 : alive.count) }
  }

  const task: TaskFile = {
    instruction: "Work.",
    sandbox: {},
    limits: { turns: 100, tokens: 1e6, seconds: 86_400, toolSeconds: 86_400 },
    tools: [
      {
        name: "work",
        description: "",
        run: ({ seed }) => {
          const { tool, toolSpread, toolCpu } = costs(now())
          const waiting = Effect.sleep(logNormal(tool, Number(seed) + 1, toolSpread) * 1000)
          return run(waiting.pipe(Effect.andThen(spend(0, toolCpu, Number(seed) + 2)), Effect.as("ok")))
        },
      },
    ],
    evaluators: [
      {
        type: "function",
        seconds: 86_400,
        run: ({ answer }) => {
          const { evaluateWait, evaluateCpu } = costs(now())
          return run(Effect.as(spend(evaluateWait, evaluateCpu, Number(answer) + 1), Number(answer) % 2))
        },
      },
    ],
  }
  const services = Context.make(Engine, engine).pipe(
    Context.add(Sandboxes, { ...provider, open }),
    Context.add(Machine, { cpus: hardware.cores, read }),
  )
  return { task, engine, services, state }
})

const unused = Effect.die("The simulated task does not use this.")

const sandbox: Sandbox = {
  workdir: "/task",
  separatesCommands: true,
  sharesHostNetwork: false,
  check: Effect.void,
  passedLimit: Effect.undefined,
  twin: unused,
  writeFiles: () => Effect.void,
  exec: () => unused,
  claimPort: () => unused,
  connect: () => unused,
}

const provider = {
  kind: "simulated",
  confines: true,
  runsImages: false,
  enforces: { memory: undefined, processes: undefined, cpus: undefined, disk: undefined },
  prepare: () => Effect.void,
}
