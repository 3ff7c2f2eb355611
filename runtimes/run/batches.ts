/** Lets what comes while one write is under way go into the next together. */
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"

/** `write` waits for its turn, and then calls `take`. Each caller ends as the write of its own item does. */
export function inBatches<Item, E>(write: (take: () => Arr.NonEmptyReadonlyArray<Item>) => Effect.Effect<void, E>) {
  let open: { readonly items: Arr.NonEmptyArray<Item>; readonly written: Deferred.Deferred<void, E> } | undefined

  const add = (item: Item): Effect.Effect<void, E> => {
    if (open) {
      open.items.push(item)
      return Deferred.await(open.written)
    }
    const batch = { items: Arr.of(item), written: Deferred.makeUnsafe<void, E>() }
    open = batch
    function take(): Arr.NonEmptyReadonlyArray<Item> {
      if (open === batch) open = undefined
      return batch.items
    }
    return Effect.onExit(write(take), (exit) => {
      // A write that was refused took nothing, and no more may join it.
      take()
      return Deferred.done(batch.written, exit)
    })
  }
  return (item: Item): Effect.Effect<void, E> => Effect.uninterruptible(Effect.suspend(() => add(item)))
}
