/** A container runtime that is slow, or crosses our requests, on virtual time. The suite meets the real ones. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { machineId } from "../../../providers/host/spawn.ts"
import { supervised } from "../../../providers/sandboxes/containers/supervised.ts"
import { clearDeadContainers } from "../../../providers/sandboxes/docker/container.ts"

/** Its shells name their group after `delay`, if their connection is still open. */
function runtime(delay) {
  const scripts = []
  const begin = Effect.fnUntraced(function* ([, , script]) {
    let isOpen = true
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        isOpen = false
      }),
    )
    scripts.push(script)
    const named = Effect.map(Effect.sleep(delay), () => Buffer.from(isOpen ? "42\n" : "closed\n"))
    return { stdout: Stream.fromEffect(named), closed: Effect.void, isOpen: () => isOpen }
  })
  return { scripts, run: Effect.scoped(Effect.andThen(supervised(begin, { argv: ["sleep", "99"] }), Effect.never)) }
}

const afterAnHour = (work) =>
  Effect.flatMap(Effect.forkChild(work), (fiber) => Effect.andThen(TestClock.adjust("1 hour"), Fiber.join(fiber)))

it.effect.each(["1 second", "9 seconds"])("kills a command that starts after %s, and is given up on at 5", (delay) =>
  Effect.gen(function* () {
    const { scripts, run } = runtime(delay)
    yield* afterAnHour(Effect.timeoutOption(run, "5 seconds"))
    expect(scripts.slice(1)).toEqual([expect.stringMatching(/^kill .*-42/)])
  }),
)

it.effect("does not wait for ever for a command to start", () =>
  Effect.map(afterAnHour(Effect.flip(runtime("1 day").run)), ({ message }) =>
    expect(message).toMatch(/did not start a command in 3 minutes/),
  ),
)

it.effect("asks again for a container's removal after a failure, and after a wait that missed it", () =>
  Effect.gen(function* () {
    const statuses = [500, 409, 404, 200]
    const api = {
      ask: () => Effect.succeed([{ Id: "left", Labels: { "tiltyard.owner": `${2 ** 30}@${machineId}` } }]),
      send: (route) => (route.startsWith("DELETE") ? Effect.sync(() => ({ status: statuses.shift() })) : Effect.never),
    }
    expect(yield* afterAnHour(clearDeadContainers(api))).toEqual(["left"])
    expect(statuses).toEqual([200])
  }),
)
