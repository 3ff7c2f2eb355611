/** The rollout service's protocol, on the real rollout and pool, with a caller that says what a test tells it to. */
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/testing/TestClock"
import { expect, it, onTestFinished } from "vitest"
import { guarded } from "../../../core/http/guard.ts"
import { noEngine } from "../../../core/http/rollout/handed-back.ts"
import { makeRolloutService } from "../../../core/http/rollout/service.ts"
import { Engine, hermes, makeTasks, Pool, Progress } from "../../../core/index.ts"
import { makeRollout } from "../../../core/rollout/rollout.ts"
import { Settings } from "../../../core/run/settings.ts"
import { DOING, doer } from "../../support/actions.ts"
import { byteTokenizer, call, END, scripted } from "../../support/scripted.ts"

const validator = new AjvJsonSchemaValidator()
const said = (text, more = {}) => ({ ids: [...new TextEncoder().encode(text), END], ...more })

async function serve({ engine, settings = {}, environments = 4, keys, clock } = {}) {
  const seen = { leased: 0, calls: 0, recorded: [] }
  const file = {
    name: "count",
    instruction: "Go.",
    tools: [{ name: "count", description: "Counts.", run: () => String(++seen.calls) }],
    evaluators: [{ type: "answer", equals: "done" }],
  }
  const counting = (pool) => ({
    ...pool,
    lease: (...args) =>
      Effect.tap(pool.lease(...args), () =>
        Effect.acquireRelease(
          Effect.sync(() => seen.leased++),
          () => Effect.sync(() => seen.leased--),
        ),
      ),
  })
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const { app } = await Effect.gen(function* () {
    const record = (episode) => Effect.sync(() => seen.recorded.push(episode))
    const { play } = yield* makeRollout({ faults: { window: 0, delayMillis: 1 }, record }).pipe(
      Effect.updateService(Pool, counting),
      Effect.provideContext(yield* Layer.build(Pool.layer(environments))),
      Effect.provideService(Engine, engine ?? noEngine),
    )
    const taskSet = yield* makeTasks(
      { ...file, ...keys },
      doer(() => ({ obs: "!", reward: 0.5 })),
    )
    return yield* makeRolloutService({
      taskSet,
      settings: Settings.parse(settings),
      engine,
      play,
      format: hermes(byteTokenizer),
    })
  }).pipe(
    Effect.provideService(Progress, () => {}),
    (work) => (clock ? Effect.provideService(work, Clock.Clock, clock) : work),
    Scope.provide(scope),
    Effect.runPromise,
  )

  const handle = guarded(app, { loopback: true, token: undefined })
  const send = (method, path, body, signal) =>
    handle(new Request(`http://localhost/rollout/v1${path}`, { method, body: body && JSON.stringify(body), signal }))
  const document = await (await send("GET", "/openapi.json")).json()

  /** Holds every exchange to the OpenAPI document. */
  async function ask(method, path, body, signal) {
    const response = await send(method, path, body, signal)
    const matches = (template) => new RegExp(`^${template.replace(/\{\w+\}/g, "[^/]+")}(\\?|$)`).test(path)
    const operation = document.paths[Object.keys(document.paths).find(matches)][method.toLowerCase()]
    const flawIn = (value, { content }) =>
      validator.getValidator({ ...content["application/json"].schema, components: document.components })(value)
        .errorMessage
    if (body && response.ok) expect(flawIn(body, operation.requestBody)).toBeUndefined()
    const described = operation.responses[response.status]
    const value = described.content ? await response.json() : {}
    if (described.content) expect(flawIn(value, described)).toBeUndefined()
    return { status: response.status, ...value }
  }

  async function join(body = {}) {
    const at = `/callers/${(await ask("POST", "/callers", body)).id}`
    let after = 0
    return {
      at,
      submit: (id, more) => ask("PUT", `${at}/episodes/${id}`, { task: "count", group: "g", ...more }),
      answer: ({ id, turn }, answer) => ask("PUT", `${at}/episodes/${id}/turns/${turn}`, answer),
      async next(wait = 20) {
        const [event] = (await ask("GET", `${at}/events?after=${after}&wait=${wait}`)).events
        after = event?.number ?? after
        return event
      },
    }
  }
  return { seen, ask, join, app, document }
}

it("describes every route that it has", async () => {
  const { app, document, ask } = await serve()
  const routes = app.routes.filter(({ method, path }) => method !== "ALL" && !path.endsWith("openapi.json"))
  const described = Object.entries(document.paths).flatMap(([path, all]) =>
    Object.keys(all).map((method) => `${method.toUpperCase()} /rollout/v1${path}`),
  )
  expect(described.sort()).toEqual(
    routes.map(({ method, path }) => `${method} ${path.replace(/:(\w+)(\{.*\})?/g, "{$1}")}`).sort(),
  )
  expect(await ask("GET", "/tasks")).toMatchObject({ 0: { id: "count", split: "train" } })
  expect(await ask("GET", "/about")).toMatchObject({ tasks: "count", engine: false })
})

it("keeps the caller's tokens as they came, and plays nothing twice when every request is sent twice", async () => {
  const { seen, join, ask } = await serve()
  const caller = await join()
  const twice = async (request) =>
    expect([await request(), await request()]).toEqual([{ status: 204 }, { status: 204 }])
  await twice(() => caller.submit("a", { step: 3, temperature: 0.5, maxTokens: 99 }))
  const first = await caller.next()
  expect(first).toMatchObject({ type: "turn", turn: 1, stopIds: [END], temperature: 0.5, maxTokens: 99 })
  // The reply was lost, so the caller asks from the same place.
  expect((await ask("GET", `${caller.at}/events`)).events).toEqual([first])

  const calling = said(call("count"))
  await twice(() => caller.answer(first, { ...calling, logprobs: calling.ids.map(() => -0.25), version: 2 }))
  const second = await caller.next()
  await caller.answer(first, said("too late"))
  await twice(() => caller.answer(second, said("done", { versions: [2, 2, 3, 3, 3] })))
  const { episode, score } = await caller.next()
  expect(await caller.next(0)).toBeUndefined()
  await twice(() => caller.submit("a", { step: 3, temperature: 0.5, maxTokens: 99 }))
  await twice(() => caller.answer(second, said("done")))

  const [{ promptIds, responseIds, mask, logprobs, versions }] = episode.sequences
  const sampled = (values) => values.filter((_, at) => mask[at])
  expect([...promptIds, ...responseIds]).toEqual([...second.promptIds, ...said("done").ids])
  expect(sampled(responseIds)).toEqual([...calling.ids, ...said("done").ids])
  expect(sampled(logprobs)).toEqual([...calling.ids.map(() => -0.25), ...Array(5).fill(null)])
  expect(sampled(versions)).toEqual([...calling.ids.map(() => 2), 2, 2, 3, 3, 3])
  expect([score, episode.step, await caller.next(0.05)]).toEqual([1, 3, undefined])
  expect(seen).toMatchObject({ calls: 1, leased: 0, recorded: [{ id: "a" }] })
})

it("samples at its own engine, within the caller's lengths, and takes the overlong penalty off the score", async () => {
  const { join } = await serve({ engine: scripted(["done"]), settings: { overlongPenalty: 1, overlongBuffer: 0.5 } })
  const caller = await join()
  const play = async (id, more) => (await caller.submit(id, { generation: "engine", ...more })) && caller.next()
  const whole = await play("a")
  expect(whole).toMatchObject({ score: 1, episode: { stop: "answered" } })
  expect(await play("b", { responseTokens: 8 })).toMatchObject({ score: 0.75, episode: { reward: 1 } })
  const contextLength = whole.episode.sequences[0].promptIds.length + 3
  for (const [id, limit] of Object.entries({ c: { responseTokens: 2 }, d: { contextLength } })) {
    expect((await play(id, limit)).episode).toMatchObject({ stop: "token_limit", sequences: [{ mask: [1, 1] }] })
  }
})

it("names a turn's stop strings, cuts what a caller sampled past one, and says which episode is masked", async () => {
  const { join } = await serve({ keys: { ...DOING, limits: { turns: 2 } }, settings: { maskUnfinished: true } })
  const caller = await join()
  for (const [id, last] of Object.entries({ a: "done", b: "<do></do>" })) {
    await caller.submit(id)
    const first = await caller.next()
    expect(first.stops).toEqual(["</do>"])
    await caller.answer(first, said("<do></do>made up"))
    const second = await caller.next()
    expect(second.promptIds).toEqual([...first.promptIds, ...said("<do></do>!").ids.slice(0, -1)])
    await caller.answer(second, said(last))
    const { score, masked, episode } = await caller.next()
    expect([score, masked]).toEqual(id === "a" ? [1.5, undefined] : [0.5, true])
    expect(episode.stepRewards).toEqual([{ turn: 1, tool: "doer", reward: 0.5 }])
  }
  const other = await (await serve({ settings: { trainOnObservations: true } })).join()
  expect(await other.submit("a")).toMatchObject({ status: 400, error: expect.stringMatching(/local trainer/) })
})

it("gives a fault no reward, and its group's mean as a score, whichever callers play the rest", async () => {
  const { join } = await serve()
  const [one, other] = [await join(), await join()]
  await one.submit("broken", { groupSize: 4 })
  for (const answer of [{ error: "out of memory" }, said("done", { logprobs: [0] }), { error: "still" }]) {
    await one.answer(await one.next(), answer)
  }
  const seeds = new Set()
  for (const [id, answer] of Object.entries({ a: said("done"), b: said("no"), c: { contextFull: true } })) {
    expect(await one.next(0.02)).toBeUndefined()
    await other.submit(id, { groupSize: 4 })
    const turn = await other.next()
    seeds.add(turn.seed)
    await other.answer(turn, answer)
    await other.next()
  }
  expect(await one.next()).toMatchObject({ score: 1 / 3, episode: { reward: null, fault: { by: "engine" } } })
  expect(seeds.size).toBe(3)
})

it("cancels an episode that is sampling or still queued, and gives each once", async () => {
  const { join, ask, seen } = await serve({ environments: 1 })
  const caller = await join()
  for (const id of ["a", "b"]) await caller.submit(id)
  expect(await caller.next()).toMatchObject({ id: "a", type: "turn" })
  for (const id of ["b", "a"]) {
    for (const _ of [1, 2]) await ask("DELETE", `${caller.at}/episodes/${id}`)
    expect(await caller.next()).toMatchObject({ id, score: null, episode: { stop: "cancelled", reward: null } })
  }
  expect([await caller.next(0.02), seen.leased]).toEqual([undefined, 0])
})

it("frees the environments of a caller that leaves or goes silent, but not of one that is waiting", async () => {
  const clock = await Effect.runPromise(Effect.scoped(TestClock.make()))
  const { join, ask, seen } = await serve({ clock })
  const [leaving, silent, waiting] = [await join(), await join({ seconds: 1.5 }), await join({ seconds: 1.5 })]
  for (const caller of [leaving, silent, waiting]) await caller.submit("a").then(() => caller.next())
  const polling = waiting.next(60)
  await ask("DELETE", leaving.at)
  expect(seen.leased).toBe(2)
  await Effect.runPromise(clock.adjust("3 seconds"))
  await expect.poll(() => seen.leased).toBe(1)
  expect(await silent.submit("b")).toMatchObject({ status: 404, error: expect.stringMatching(/no such caller/) })
  await waiting.answer({ id: "a", turn: 1 }, said("done"))
  expect(await polling).toMatchObject({ score: 1 })
  expect(seen.recorded.map(({ stop }) => stop)).toEqual(["cancelled", "cancelled", "answered"])
})

it("stops a caller whose episodes are mostly faults, names the cause, and serves the others", async () => {
  const { join, ask } = await serve({ engine: { ...scripted([]), generate: noEngine.complete } })
  const [failing, other] = [await join(), await join()]
  for (let count = 0; count < 16; count++) await failing.submit(`e${count}`, { generation: "engine" })
  await expect
    .poll(() => ask("GET", `${failing.at}/events`))
    .toEqual({ status: 409, error: expect.stringMatching(/16 of the last 16 .* engine:\nThe service has no engine/) })
  await other.submit("a")
  await other.answer(await other.next(), said("done"))
  expect(await other.next()).toMatchObject({ score: 1 })
})

it("refuses a bad request by its cause, and the episode goes on", async () => {
  const { join, ask } = await serve()
  const caller = await join()
  await caller.submit("a")
  const turn = await caller.next()
  const refusals = [
    [caller.submit("a", { step: 1 }), 409, /other settings/],
    [caller.submit("b", { task: "cont" }), 404, /no task "cont"/],
    [caller.submit("b", { maxToken: 1 }), 400, /Did you mean "maxTokens"/],
    [caller.submit("b", { generation: "engine" }), 400, /has no engine/],
    [caller.answer(turn, { ids: [1.5, -1] }), 400, /ids\[0\]/],
    [caller.answer({ id: "a", turn: 2 }, said("done")), 404, /no turn 2/],
    [caller.answer({ id: "b", turn: 1 }, said("done")), 404, /no episode "b"/],
    [ask("GET", `${caller.at}/events?after=9`), 400, /only 1 events/],
  ]
  for (const [reply, status, error] of refusals)
    expect(await reply).toEqual({ status, error: expect.stringMatching(error) })
  await caller.answer(turn, said("done"))
  expect(await caller.next()).toMatchObject({ score: 1 })
})

const CURIOUS = { terms: [{ type: "curiosity", amount: 1, below: 0.75 }] }

it("gives a term of the group once that is whole, across callers, with one environment and without its faults", async () => {
  const { join, seen } = await serve({ keys: CURIOUS, environments: 1 })
  const [one, other] = [await join(), await join()]
  const asked = { groupSize: 3, standIn: false }
  await one.submit("user", asked)
  for (const text of [call("count", {}), "done"]) await one.answer(await one.next(), said(text))
  await other.submit("broken", asked)
  for (const _ of [1, 2, 3]) await other.answer(await other.next(), { error: "lost" })
  expect(await other.next()).toMatchObject({ id: "broken", score: null })
  expect([await one.next(0.02), seen.leased]).toEqual([undefined, 0])
  await other.submit("idle", asked)
  await other.answer(await other.next(), said("done"))
  expect(await other.next()).toMatchObject({ score: 1 })
  expect(await one.next()).toMatchObject({ score: 1.25, episode: { reward: 1.25, correctness: 1 } })
  expect(seen.recorded.find(({ id }) => id === "user")).toMatchObject({ reward: 1.25, terms: [{ amount: 0.25 }] })
})

it("counts a retried peer's last attempt, and waits for none that is cancelled or whose caller has left", async () => {
  const { join, ask } = await serve({ keys: CURIOUS })
  const [user, retried, cancelled, gone] = [await join(), await join(), await join(), await join()]
  for (const caller of [user, retried, cancelled, gone]) {
    await caller.submit("a", { groupSize: 4, standIn: false })
    await caller.answer(await caller.next(), said(call("count", {})))
  }
  await user.answer(await user.next(), said("done"))
  for (const answer of [{ error: "lost" }, said("done")]) await retried.answer(await retried.next(), answer)
  await ask("DELETE", `${cancelled.at}/episodes/a`)
  expect(await user.next(0.02)).toBeUndefined()
  await ask("DELETE", gone.at)
  expect([await user.next(), await retried.next()]).toMatchObject([{ score: 1.25 }, { score: 1 }])
})

it("neither drops a term of the group nor waits for good, when the group is not whole", async () => {
  const { join, ask } = await serve({ keys: CURIOUS, settings: { leaseSeconds: 0.2 } })
  const caller = await join({ seconds: 60 })
  expect(await caller.submit("a")).toMatchObject({
    status: 400,
    error: expect.stringMatching(/"curiosity".*groupSize/),
  })
  await caller.submit("b", { groupSize: 2 })
  await caller.answer(await caller.next(), said("done"))
  expect(await ask("GET", `${caller.at}/events?after=1&wait=20`)).toMatchObject({
    status: 409,
    error: expect.stringMatching(/"curiosity" depends on the group g, and 1 of its episodes have not been asked for/),
  })
})

it("gives no score to an episode that is cancelled while it waits for its group", async () => {
  const { join, ask } = await serve({ keys: CURIOUS })
  const caller = await join()
  await caller.submit("a", { groupSize: 2 })
  await caller.answer(await caller.next(), said("done"))
  expect(await caller.next(0.05)).toBeUndefined()
  await ask("DELETE", `${caller.at}/episodes/a`)
  expect(await caller.next()).toMatchObject({ score: null, episode: { stop: "cancelled", reward: null } })
})
