import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { expect, it } from "vitest"
import * as z from "zod"
import { openInbox } from "../../../tasks/workers/json-lines.ts"

it("has ended by the time its reader learns that no more can come, so that a dead worker gets no other job", async () => {
  const cutOff = Stream.fromEffect(Effect.delay(Effect.succeed(new TextEncoder().encode('1\n"half')), 1))
  const read = Effect.gen(function* () {
    const { next, hasEnded } = yield* openInbox(Stream.concat(cutOff, Stream.drain(cutOff)), z.number(), 100)
    return [hasEnded(), yield* next, yield* next, hasEnded()]
  })
  expect(await Effect.runPromise(Effect.scoped(read))).toEqual([false, 1, undefined, true])
})
