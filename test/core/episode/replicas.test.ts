/** Several engines as one, on virtual time. */
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { onVirtualTime } from "../../../bench/simulation/clock.ts"
import { replicated } from "../../../core/episode/replicas.ts"
import { engineFault } from "../../../core/errors.ts"
import { Progress } from "../../../core/progress.ts"
import { call, playFile, scripted } from "../../support/scripted.ts"

/** Each of three turns says which replica sampled it. `trouble(name, seconds)` may put an Effect in its way. */
async function playOn(trouble, samples = 12) {
  const notices = []
  const seconds = Effect.clockWith((clock) => Effect.succeed(clock.currentTimeMillisUnsafe() / 1000))
  const replicas = ["a", "b", "c"].map((name) => {
    const reach = Effect.flatMap(seconds, (time) => trouble(name, time) ?? Effect.void)
    const say = (turn) => Effect.as(Effect.delay(reach, 1000), turn < 2 ? name + call("nothing") : name)
    return { name, engine: scripted(say), ping: Effect.isSuccess(reach) }
  })
  const { episodes, error } = await Effect.flatMap(replicated(replicas), (engine) =>
    playFile({}, engine, { samples, environments: 6 }),
  ).pipe(
    Effect.scoped,
    Effect.provideService(Progress, ({ message }) => message && notices.push(message)),
    (work) => onVirtualTime(work, 3600),
  )
  const routes = episodes.map(({ messages }) =>
    messages.flatMap(({ role, content }) => (role === "assistant" ? content.trim() : [])).join(""),
  )
  return { episodes, error, routes, notices }
}

it("keeps an episode with one replica, and spreads the episodes evenly", async () => {
  const { routes } = await playOn(() => undefined)
  expect(routes.sort()).toEqual(["aaa", "bbb", "ccc"].flatMap((route) => Array(4).fill(route)))
})

it("gives a slow replica fewer", async () => {
  const { routes } = await playOn((name) => (name === "a" ? Effect.sleep(5000) : undefined), 40)
  expect(routes.filter((route) => route === "aaa").length).toBeLessThan(7)
})

it.for([
  ["fails", engineFault("refused"), /replica b failed.*refused/],
  ["goes silent", Effect.never, /b has stopped answering/],
])("moves the episodes of a replica that %s, in the environments that they have", async ([, trouble, notice]) => {
  const { episodes, routes, notices } = await playOn((name, time) => (name === "b" && time > 1.5 ? trouble : undefined))
  expect(episodes).toMatchObject(Array(12).fill({ reward: 1, retried: [] }))
  expect(routes.filter((route) => route.includes("b"))).toEqual(Array(2).fill(expect.stringMatching(/^b(aa|cc)$/)))
  expect(notices.filter((each) => each.includes("replica"))).toEqual([expect.stringMatching(notice)])
})

it("uses a replica again once it is back", async () => {
  const { routes } = await playOn((name, time) => (name === "b" && time < 5 ? engineFault("down") : undefined), 100)
  expect(routes.slice(0, 50)).not.toContain("bbb")
  expect(routes).toContain("bbb")
})

it("faults when all fail", async () => {
  expect((await playOn(() => engineFault("no memory"))).error.message).toMatch(/of the engine:\nno memory/)
})
