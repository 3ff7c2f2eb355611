/**
 * A caller that runs out of patience hangs up and sends its request again. The first goes on meanwhile and the second
 * takes its place, so that an action happens once. One that was answered is not remembered: the same again is a new action.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"

const PATIENCE = "1 minute"
const MOST_CHARACTERS = 2 ** 27

export const makeRetries = Effect.fnUntraced(function* <A>() {
  const fibers = yield* FiberSet.make()
  const left = new Map<string, { readonly fiber: Fiber.Fiber<A> }>()
  let characters = 0

  function takeUp(request: string) {
    const entry = left.get(request)
    if (left.delete(request)) characters -= request.length
    return entry?.fiber
  }

  const leave = (request: string, fiber: Fiber.Fiber<A>) =>
    Effect.suspend(() => {
      if (left.has(request) || characters + request.length > MOST_CHARACTERS) return Fiber.interrupt(fiber)
      const entry = { fiber }
      left.set(request, entry)
      characters += request.length
      const giveUp = Effect.suspend(() =>
        left.get(request) === entry && takeUp(request) ? Fiber.interrupt(fiber) : Effect.void,
      )
      return FiberSet.run(fibers, Effect.interruptible(Effect.delay(giveUp, PATIENCE)))
    })

  return {
    count: () => left.size,
    awaits: (request: string) => left.has(request),
    once: (request: string, work: Effect.Effect<A>): Effect.Effect<A> =>
      Effect.uninterruptibleMask((restore) =>
        Effect.gen(function* () {
          const fiber = (left.size > 0 && takeUp(request)) || (yield* FiberSet.run(fibers, Effect.interruptible(work)))
          return yield* Effect.onInterrupt(restore(Fiber.join(fiber)), () => leave(request, fiber))
        }),
      ),
  }
})
