/** The rollout's promises, on virtual time, with sandboxes that only count. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import * as fc from "fast-check"
import { Sandboxes } from "../../../core/environment/sandbox.ts"
import { engineFault, environmentFault } from "../../../core/errors.ts"
import { Progress } from "../../../core/progress.ts"
import { deriveSeed } from "../../../core/random.ts"
import { gauge } from "../../support/gauge.ts"
import { call, playFile, scripted } from "../../support/scripted.ts"

function world({ opening = () => Effect.sleep("1 second") } = {}) {
  const [alive, acquiring] = [gauge(), gauge()]
  const open = Effect.fnUntraced(function* () {
    yield* alive.hold
    yield* Effect.addFinalizer(() => Effect.yieldNow)
    yield* acquiring.during(opening())
    return { workdir: "/task", check: Effect.void, passedLimit: Effect.void, writeFiles: () => Effect.void }
  })
  return { alive, acquiring, provide: Effect.provideService(Sandboxes, { kind: "fake", confines: true, open }) }
}

/** Lets every fiber that can run do so, and only then moves the clock. */
const advance = (duration) => Effect.andThen(Effect.repeat(Effect.yieldNow, { times: 10 }), TestClock.adjust(duration))

const onVirtualTime = (work, tick = "1 second") => Effect.raceFirst(work, Effect.forever(advance(tick)))

const answers = { sandbox: {}, evaluators: [{ type: "answer", equals: "done" }] }

it("every request leaves once, within every limit, whatever the delays and faults", async () => {
  const small = fc.integer({ min: 1, max: 5 })
  const shape = fc.record({
    environments: small,
    acquire: small,
    run: small,
    kinds: small,
    seed: fc.nat(),
    stateless: fc.boolean(),
  })
  const property = fc.asyncProperty(shape, async ({ environments, acquire, run, kinds, seed, stateless }) => {
    let draws = 0
    const flaky = (fault, value) =>
      Effect.suspend(() => {
        const draw = deriveSeed(seed, draws++)
        return Effect.andThen(Effect.sleep(draw % 5000), draw % 7 === 0 ? fault : Effect.succeed(value))
      })
    const { alive, acquiring, provide } = world({ opening: () => flaky(environmentFault("no room")) })
    const running = gauge()
    const engine = scripted(() => running.during(flaky(engineFault("lost"), "done")))
    const dataset = Array.from({ length: 6 }, (_, index) => ({ memory: 1000 + (index % kinds) }))
    const file = { ...answers, dataset, stateless, sandbox: { memory: "{{memory}}" } }
    const work = provide(playFile(file, engine, { samples: 3, environments, stages: { acquire, run } }))
    const { episodes } = await Effect.runPromise(Effect.provide(onVirtualTime(work), TestClock.layer()))

    expect(new Set(episodes.map(({ id }) => id)).size).toBe(18)
    expect(episodes).toHaveLength(18)
    for (const { fault, reward } of episodes) expect(reward).toBe(fault ? null : 1)
    expect(alive.level.peak).toBeLessThanOrEqual(environments)
    expect(acquiring.level.peak).toBeLessThanOrEqual(acquire)
    expect(running.level.peak).toBeLessThanOrEqual(run)
    expect(alive.level.now).toBe(0)
  })
  await fc.assert(property, { seed: 1, numRuns: 60 })
})

it("no more episodes are evaluated at once than the stage allows", async () => {
  const evaluating = gauge()
  const evaluators = [() => Effect.runPromise(Effect.as(evaluating.during(Effect.sleep(10)), true))]
  const options = { samples: 12, environments: 6, stages: { evaluate: 2 } }
  await Effect.runPromise(playFile({ evaluators }, scripted([]), options))
  expect(evaluating.level).toEqual({ now: 0, peak: 2, total: 12 })
})

it.effect.each([500, 1500, 61_500])("an interruption after %d ms leaves no sandbox", (millis) =>
  Effect.gen(function* () {
    const { alive, provide } = world()
    const engine = scripted(() => Effect.as(Effect.sleep("1 minute"), "done"))
    const fiber = yield* Effect.forkChild(provide(playFile({ ...answers, stateless: true }, engine, { samples: 20 })))
    yield* advance(millis)
    yield* Fiber.interrupt(fiber)
    expect(alive.level).toMatchObject({ peak: 4, now: 0 })
  }),
)

it.effect.each([
  [{}, 12],
  [{ stateless: true }, 4],
  [{ hooks: { reset: [] } }, 4],
])("an environment is reused only when its task says so: %j", ([says, opened]) =>
  Effect.gen(function* () {
    const { alive, provide } = world()
    yield* onVirtualTime(provide(playFile({ ...answers, ...says }, scripted([]), { samples: 12 })))
    expect(alive.level.total).toBe(opened)
  }),
)

it.effect("time in a queue or at the engine does not count against an episode", () =>
  Effect.gen(function* () {
    const engine = scripted((turn) => Effect.as(Effect.sleep("1 hour"), turn < 2 ? call("nothing") : "done"))
    const file = { ...answers, limits: { seconds: 5 } }
    const { episodes } = yield* onVirtualTime(
      world().provide(playFile(file, engine, { samples: 3, stages: { run: 1 } })),
      "1 hour",
    )
    expect(episodes.map(({ stop }) => stop)).toEqual(["answered", "answered", "answered"])
  }),
)

it.effect("when most episodes fault, the rest are cancelled and the cause is named", () =>
  Effect.gen(function* () {
    let asked = 0
    const engine = scripted(() => (asked++ < 2 ? Effect.never : engineFault("CUDA is out of memory")))
    const { alive, provide } = world()
    const { episodes, error } = yield* onVirtualTime(provide(playFile(answers, engine, { samples: 1000 })))
    expect(error.message).toMatch(/were faults, most often of the engine:\nCUDA is out of memory/)
    expect(episodes.length).toBeLessThan(30)
    expect(episodes.filter(({ stop }) => stop === "cancelled").length).toBeGreaterThanOrEqual(2)
    expect(episodes.every(({ reward }) => reward === null)).toBe(true)
    expect(alive.level.now).toBe(0)
  }),
)

it.effect("a stall says what waits for what", () =>
  Effect.gen(function* () {
    const notices = []
    const work = playFile(
      answers,
      scripted(() => Effect.never),
      { samples: 3, stages: { run: 2 } },
    )
    const listen = Effect.provideService(Progress, (event) => event.type === "notice" && notices.push(event.message))
    yield* Effect.forkChild(listen(world().provide(work)))
    yield* advance("100 seconds")
    expect(notices).toEqual([
      "Nothing has moved for 60 s: 2 episodes wait for the engine; 1 episode waits for a place in the run stage.",
    ])
  }),
)

it("an interruption at any moment leaves no sandbox, even while requests are being taken", async () => {
  const property = fc.asyncProperty(fc.nat(80), async (yields) => {
    const { alive, provide } = world({ opening: () => Effect.yieldNow })
    const work = provide(playFile(answers, scripted([]), { samples: 10_000 }))
    await Effect.runPromise(Effect.raceFirst(work, Effect.repeat(Effect.yieldNow, { times: yields })))
    const { total } = alive.level
    expect(alive.level.now).toBe(0)
    await Effect.runPromise(Effect.repeat(Effect.yieldNow, { times: 10 }))
    expect(alive.level.total).toBe(total)
  })
  await fc.assert(property, { seed: 2, numRuns: 40 })
})
