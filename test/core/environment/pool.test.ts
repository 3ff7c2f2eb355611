/** The pool's lifecycle, on virtual time, with sandboxes that only count. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as TestClock from "effect/testing/TestClock"
import { Sandboxes } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import { makeTasks, Pool } from "../../../core/index.ts"
import { passes } from "../../support/scripted.ts"

const world = Effect.fnUntraced(function* (file, budget, options) {
  const all = []
  const open = Effect.fnUntraced(function* ({ image }) {
    const made = { image, alive: true, lost: false, files: undefined }
    all.push(made)
    yield* Effect.addFinalizer(() => Effect.sync(() => Object.assign(made, { alive: false })))
    return {
      workdir: String(all.length - 1),
      check: Effect.suspend(() => (made.lost ? environmentFault("lost") : Effect.void)),
      passedLimit: Effect.void,
      writeFiles: (files) => Effect.sync(() => Object.assign(made, { files })),
    }
  })
  const { tasks } = yield* makeTasks({ instruction: "Go.", evaluators: [passes], sandbox: {}, ...file })
  const pool = yield* Effect.provideContext(
    Pool,
    yield* Layer.build(Layer.provide(Pool.layer(budget, options), Layer.succeed(Sandboxes, { open }))),
  )
  /** Gives the number of the sandbox that a lease got. */
  const use = (row = 0) =>
    Effect.scoped(Effect.map(pool.lease(tasks[row]), ({ environment }) => Number(environment.place.workdir)))
  return { all, pool, tasks, use, alive: () => all.filter(({ alive }) => alive) }
})

const advance = (duration) => Effect.andThen(Effect.repeat(Effect.yieldNow, { times: 10 }), TestClock.adjust(duration))

it.effect("lends a spare that is already running, once, and replaces it", () =>
  Effect.gen(function* () {
    const { all, pool, tasks, use, alive } = yield* world({}, 4, { warm: 2 })
    yield* pool.warmUp(tasks[0])
    expect(all).toHaveLength(2)
    expect([yield* use(), yield* use()]).toEqual([0, 1])
    yield* advance("1 second")
    expect([all.length, alive().length]).toEqual([4, 2])
  }),
)

it.effect("keeps spares within the budget, and they give way to another kind", () =>
  Effect.gen(function* () {
    const file = { dataset: [{ image: "a" }, { image: "b" }], sandbox: { image: "{{image}}" } }
    const { pool, tasks, alive } = yield* world(file, 2, { warm: 5 })
    yield* pool.warmUp(tasks[0])
    expect(alive().map(({ image }) => image)).toEqual(["a", "a"])
    yield* pool.lease(tasks[1])
    yield* advance("1 second")
    expect(alive().map(({ image }) => image)).toEqual(["a", "b"])
  }),
)

it.effect.each([
  [false, 1],
  [true, 0],
])("gives a spare with another row's files only to a task that allows reuse: %s", ([stateless, expected]) =>
  Effect.gen(function* () {
    const { all, pool, tasks, use } = yield* world(
      { dataset: [{ n: 1 }, { n: 2 }], files: { n: "{{n}}" }, stateless },
      4,
      { warm: 1 },
    )
    yield* pool.warmUp(tasks[0])
    expect(yield* use(1)).toBe(expected)
    expect(all[expected].files).toEqual({ n: "2" })
  }),
)

it.effect("checks an environment's health before each lease", () =>
  Effect.gen(function* () {
    const { all, use } = yield* world({ stateless: true }, 2)
    expect([yield* use(), yield* use()]).toEqual([0, 0])
    all[0].lost = true
    expect(yield* use()).toBe(1)
    expect(all[0].alive).toBe(false)
  }),
)

it.effect("retires an environment at its maximum age, whether or not it is asked for", () =>
  Effect.gen(function* () {
    const { use, alive } = yield* world({ stateless: true }, 2, { maxAgeSeconds: 100 })
    yield* use()
    yield* advance("99 seconds")
    expect(yield* use()).toBe(0)
    yield* advance("20 seconds")
    expect(alive()).toEqual([])
    expect(yield* use()).toBe(1)
  }),
)

it.effect("destroys an environment whose reset fails", () =>
  Effect.gen(function* () {
    const { use } = yield* world({ hooks: { reset: () => Promise.reject(new Error("no")) } }, 2)
    expect([yield* use(), yield* use()]).toEqual([0, 1])
  }),
)

it.effect("with no budget given, gives up spares when it is told that fewer fit", () =>
  Effect.gen(function* () {
    const { pool, tasks, alive } = yield* world({}, undefined, { warm: 5 })
    yield* pool.warmUp(tasks[0])
    expect([alive().length, pool.started()]).toEqual([5, 5])
    pool.keepWithin(2)
    yield* advance("2 seconds")
    expect([alive().length, pool.started()]).toEqual([2, 2])
  }),
)
