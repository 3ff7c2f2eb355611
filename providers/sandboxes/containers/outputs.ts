/** The two outputs of a process that runs elsewhere, which arrive mixed on one connection. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"

/** The exit code of a process whose real one cannot be had. */
export const KILLED = 137

const HELD_CHUNKS = 16

/** Waits while that output's reader is behind, which holds the sender back. */
type Deliver = (output: "stdout" | "stderr", bytes: Uint8Array) => Effect.Effect<unknown>

/** Runs `read` for as long as the scope lasts. Both outputs end when it does. */
export const splitOutputs = Effect.fnUntraced(function* <A>(read: (deliver: Deliver) => Effect.Effect<A>) {
  const makeQueue = Queue.bounded<Uint8Array, Cause.Done>(HELD_CHUNKS)
  const queues = yield* Effect.all({ stdout: makeQueue, stderr: makeQueue })
  const reading = yield* read((output, bytes) => Queue.offer(queues[output], bytes)).pipe(
    Effect.ensuring(Effect.andThen(Queue.end(queues.stdout), Queue.end(queues.stderr))),
    Effect.forkScoped,
  )
  return {
    stdout: Stream.fromQueue(queues.stdout),
    stderr: Stream.fromQueue(queues.stderr),
    reading,
    isOpen: (): boolean => reading.pollUnsafe() === undefined,
  }
})
