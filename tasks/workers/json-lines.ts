/** A program that takes and gives lines of JSON. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type * as z from "zod"
import type { Process } from "../../core/environment/sandbox.ts"

export const sendJson = (process: Process, message: unknown): Effect.Effect<void> =>
  process.write(new TextEncoder().encode(`${JSON.stringify(message)}\n`))

/** Reads until the output ends. It fails on a line that is longer than `most` characters, or is no `Message`. */
export function readJson<Message>(
  output: Stream.Stream<Uint8Array>,
  Message: z.ZodType<Message>,
  most: number,
  onMessage: (message: Message) => void,
): Effect.Effect<void, Cause.UnknownError> {
  let held = ""
  const take = (text: string) => {
    const [first = "", ...others] = text.split("\n")
    held += first
    for (const next of others) {
      if (held.trim()) onMessage(Message.parse(JSON.parse(held)))
      held = next
    }
    if (held.length > most) throw new RangeError()
  }
  return Stream.runForEach(Stream.decodeText(output), (text) => Effect.try(() => take(text)))
}

/** Reads in the background, for a caller that takes one message at a time. */
export const openInbox = Effect.fnUntraced(function* <Message>(
  output: Stream.Stream<Uint8Array>,
  Message: z.ZodType<Message>,
  most: number,
) {
  const messages = yield* Queue.unbounded<Message, Cause.Done>()
  let hasEnded = false
  // In this order, since the queue's end resumes its reader at once.
  const end = Effect.suspend(() => {
    hasEnded = true
    return Queue.end(messages)
  })
  yield* readJson(output, Message, most, (message) => Queue.offerUnsafe(messages, message)).pipe(
    Effect.ignore,
    Effect.andThen(end),
    Effect.forkScoped,
  )
  return {
    /** Gives nothing once no more can come. */
    next: Effect.orElseSucceed(Queue.take(messages), () => undefined),
    hasEnded: () => hasEnded,
  }
})
