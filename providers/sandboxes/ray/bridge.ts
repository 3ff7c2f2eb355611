/** Ray, through a Python process that joins the cluster as a job of its own. */
import { join } from "node:path"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { lastWords } from "../../../core/environment/command.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { waitingFor } from "../../../core/progress.ts"
import type { RaySettings } from "../../../core/run/cluster-settings.ts"
import { pythonPackage } from "../../host/python.ts"
import { linesOf, sendLine, spawn } from "../../host/spawn.ts"
import type { Order } from "./calls.ts"

const Reply = z.object({ number: z.int(), value: z.unknown().optional(), error: z.string().optional() })

const Node = z.object({ id: z.string(), name: z.string(), address: z.string(), cpus: z.number() })

export type RayNode = z.output<typeof Node>

export type Resources = Readonly<Record<string, number>>

/** Ray would go on trying for many minutes. */
const ANSWER_SECONDS = 90

export const openBridge = Effect.fnUntraced(function* ({ address: named, python }: RaySettings) {
  const { RAY_ADDRESS, TILTYARD_RAY_PYTHON } = process.env
  const [address, program] = [named ?? (RAY_ADDRESS || "auto"), python ?? (TILTYARD_RAY_PYTHON || "python3")]
  const script = join(pythonPackage, "tiltyard", "cluster", "bridge.py")
  const bridge = yield* spawn([program, script, address])
  // Killed, it would be missed only after Ray's own time-out.
  yield* Effect.addFinalizer(() => Effect.timeoutOption(Effect.andThen(bridge.endInput, bridge.exit), "5 seconds"))
  const asked = new Map<number, Deferred.Deferred<unknown, Fault>>()
  let count = 0
  let gone: Fault | undefined

  const ended = yield* lastWords(bridge)
  yield* Effect.forkScoped(
    Effect.gen(function* () {
      yield* Stream.runForEach(linesOf(bridge.stdout), (line) => {
        const reply = line.startsWith('{"number"') ? Reply.parse(JSON.parse(line)) : undefined
        const waiter = reply && asked.get(reply.number)
        if (!waiter) return Effect.void
        return reply.error === undefined
          ? Deferred.succeed(waiter, reply.value)
          : Deferred.fail(waiter, environmentFault(reply.error))
      })
      const how = (yield* ended).replace(/Traceback \(most recent call last\):.*\n(?=\S)/s, "")
      const fault = environmentFault(`Ray at ${address}: ${program} ${how}`)
      gone = fault
      yield* Effect.forEach([...asked.values()], (waiter) => Deferred.fail(waiter, fault))
    }),
  )

  /** What it makes is held for as long as the scope lasts. */
  const ask = Effect.fnUntraced(function* (op: string, args: object = {}) {
    const [number, reply] = [++count, Deferred.makeUnsafe<unknown, Fault>()]
    yield* Effect.addFinalizer(() =>
      Effect.suspend(() => {
        asked.delete(number)
        return sendLine(bridge, JSON.stringify({ op: "end", number }))
      }),
    )
    asked.set(number, reply)
    if (gone) return yield* gone
    yield* sendLine(bridge, JSON.stringify({ op, number, ...args }))
    return yield* Deferred.await(reply)
  })

  const inTime =
    (what: string) =>
    <A, R>(work: Effect.Effect<A, Fault, R>) =>
      Effect.timeoutOrElse(waitingFor(what)(work), {
        duration: ANSWER_SECONDS * 1000,
        orElse: () => environmentFault(`${what} did not answer in ${ANSWER_SECONDS} s`),
      })

  return {
    /** Those that are alive. */
    nodes: ask("nodes").pipe(Effect.map(z.array(Node).parse), Effect.scoped, inTime(`Ray at ${address}`)),
    /** Waits until Ray has set these aside, and gives the node's id. */
    reserve: (resources: Resources, avoid: ReadonlyArray<string>) =>
      Effect.map(ask("reserve", { resources, avoid }), String),
    /** Gives what the program answers. It runs for as long as the scope lasts. */
    start: <A>(node: string, argv: ReadonlyArray<string>, order: Order) =>
      ask("start", { node, argv, order }).pipe(
        Effect.map((value) => value as A),
        inTime("the node"),
      ),
  }
})

export type Bridge = Effect.Success<ReturnType<typeof openBridge>>
