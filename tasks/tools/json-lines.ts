/** A program that takes and gives lines of JSON. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type * as z from "zod"
import type { Process } from "../../core/environment/sandbox.ts"

export const sendJson = (process: Process, message: unknown): Effect.Effect<void> =>
  process.write(new TextEncoder().encode(`${JSON.stringify(message)}\n`))

/** Reads until the output ends, or until a line is longer than `most` characters or is no `Message`. */
export function readJson<Message>(
  process: Process,
  Message: z.ZodType<Message>,
  most: number,
  onMessage: (message: Message) => void,
): Effect.Effect<void> {
  let held = ""
  const take = (text: string) => {
    const [first = "", ...others] = text.split("\n")
    held += first
    for (const next of others) {
      onMessage(Message.parse(JSON.parse(held)))
      held = next
    }
    if (held.length > most) throw new RangeError()
  }
  return Effect.ignore(Stream.runForEach(Stream.decodeText(process.stdout), (text) => Effect.try(() => take(text))))
}
