/** The tool server on virtual time, with tools that do what an action says. */
import { it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { TestClock } from "effect/testing"
import { expect } from "vitest"
import * as z from "zod"
import { Pool } from "../../../../core/environment/pool.ts"
import { environmentFault } from "../../../../core/errors.ts"
import { makeToolServer } from "../../../../core/http/tools/server.ts"
import { Progress } from "../../../../core/progress.ts"
import { makeTasks } from "../../../../core/task/task.ts"

const SETTINGS = {
  ...{ environments: 100, expirySeconds: 1000, waitSeconds: 60, seconds: 100, doneIfInvalid: false },
  ...{ workersPerTool: 32, mostAtOnce: 100, mostQueued: 1000, joinsRetries: true },
}

/** An action is a tool's name, then `fault`, `throw`, or seconds to take. Its observation counts the session's actions. */
const open = Effect.fnUntraced(
  function* (settings = {}, roll = undefined) {
    const count = { sessions: 0, acts: 0, running: 0, peak: 0, extras: [] }
    const tools = yield* Effect.forEach(["kept", "plain"], (name) => {
      const syntax = { usage: `Say ${name}.`, stops: [], accepts: (action) => Effect.succeed(action.startsWith(name)) }
      const start = Effect.fnUntraced(function* () {
        yield* Effect.acquireRelease(
          Effect.sync(() => count.sessions++),
          () => Effect.sync(() => count.sessions--),
        )
        let turns = 0
        const act = Effect.fnUntraced(function* (action, extra) {
          const [, what = "0"] = action.split(" ")
          if (what === "fault") return yield* environmentFault("hunter2-key is down")
          if (what === "throw") throw new Error("a bug")
          count.acts++
          count.extras.push(extra)
          count.peak = Math.max(count.peak, ++count.running)
          yield* Effect.ensuring(
            Effect.sleep(Number(what) * 1000),
            Effect.sync(() => count.running--),
          )
          return { observation: `${++turns}`, done: false, valid: true }
        })
        return { tools: [], act }
      })
      const builtins = { [name]: { Options: z.looseObject({}), open: () => Effect.succeed({ syntax, start }) } }
      const file = {
        instruction: "",
        mcpServers: { tool: { builtin: name, apiKey: "hunter2-key" } },
        evaluators: [() => 1],
      }
      return Effect.map(makeTasks(file, { builtins }), ({ tasks: [task] }) => ({
        name,
        syntax,
        task,
        stateless: name === "plain",
      }))
    })
    const { app, metrics } = yield* makeToolServer(tools, { ...SETTINGS, ...settings }, roll)
    const post = (body) =>
      Effect.promise(async (signal) => {
        const text = typeof body === "string" ? body : JSON.stringify(body)
        const response = await app.request("/get_observation", { method: "POST", body: text, signal })
        return { status: response.status, ...(await response.json()) }
      })
    const send = (items, more = {}) =>
      post({ trajectory_ids: items.map(([id]) => id), actions: items.map(([, action]) => action), ...more })
    const say = (id, action, more) =>
      Effect.map(send([[id, action]], more), ({ observations }) => observations[0].error ?? observations[0])
    return { count, metrics, post, send, say }
  },
  Effect.provideService(Progress, () => {}),
)

const test = (name, body) => it.effect(name, () => Effect.provide(Effect.scoped(Effect.gen(body)), Pool.layer(1000)))

/** Lets a request get as far as it can without time passing. */
const settle = Effect.promise(() => new Promise(setImmediate)).pipe(Effect.repeat({ times: 50 }))
const begin = (request) => Effect.tap(Effect.forkChild(request), settle)
const after = (seconds, fiber) => Effect.andThen(TestClock.adjust(seconds * 1000), Fiber.join(fiber))

test("keeps a state for each trajectory, in mixed batches too, until it finishes or takes its last step", function* () {
  const { count, send, say } = yield* open()
  const batch = [
    ["a", "kept"],
    ["b", "kept"],
    ["a", "kept"],
    ["a", "plain"],
  ]
  expect((yield* send(batch)).observations).toEqual(["1", "1", "2", "1"])
  expect((yield* send(batch.toReversed())).observations).toEqual(["1", "3", "2", "4"])
  expect(count.sessions).toBe(2)
  expect(yield* send([["a", "kept"]], { finish: [true] })).toMatchObject({
    observations: [""],
    dones: [true],
    valids: [true],
  })
  expect(yield* say("b", "kept", { is_last_step: [1] })).toBe("3")
  expect(count.sessions).toBe(0)
  expect(yield* say("a", "kept")).toBe("1")
})

test("one item's failure leaves the rest of its batch alone, and shows no secret", function* () {
  const { send } = yield* open({ doneIfInvalid: true })
  const { observations, dones, valids } = yield* send([
    ["a", "kept fault"],
    ["b", "kept"],
    ["c", "plain throw"],
    ["d", "?"],
  ])
  expect(observations).toEqual([
    { obs: "", error: "Tool processing failed: [secret] is down", tool_type: "kept" },
    "1",
    { obs: "", error: "Tool processing failed: a bug", tool_type: "plain" },
    expect.objectContaining({ available_tools: "Available tools:\n• kept: Say kept.\n• plain: Say plain." }),
  ])
  expect({ dones, valids }).toEqual({ dones: [true, false, true, true], valids: [false, true, false, false] })
})

test("an expired trajectory gets an error and never a fresh state, and one that is in use does not expire", function* () {
  const { count, say } = yield* open({ expirySeconds: 10 })
  yield* say("idle", "kept")
  expect(yield* after(30, yield* begin(say("busy", "kept 30")))).toBe("1")
  expect(count.sessions).toBe(1)
  expect(yield* say("busy", "kept")).toBe("2")
  for (const _ of [1, 2]) expect(yield* say("idle", "kept")).toMatch(/state expired after 10 s/)
  yield* say("idle", "", { finish: [true] })
  expect(yield* say("idle", "kept")).toBe("1")
})

test("so does one that an earlier server left unfinished", function* () {
  const ids = new Set(["old"])
  const { say } = yield* open({}, { earlier: [...ids], add: (id) => ids.add(id), remove: (id) => ids.delete(id) })
  expect(yield* say("old", "kept")).toMatch(/lost when the server stopped/)
  yield* say("new", "kept")
  yield* say("old", "", { finish: [true] })
  expect([...ids]).toEqual(["new"])
})

test("time in the queue is not an action's time, and one that runs too long fails alone", function* () {
  const { count, send, say } = yield* open({ mostAtOnce: 2, seconds: 10 })
  const items = [
    ["slow", "kept 11"],
    ...Array.from({ length: 8 }, (_, at) => [`${at}`, `${at % 2 ? "kept" : "plain"} 9`]),
  ]
  const { observations, queue_time_ms } = yield* after(100, yield* begin(send(items)))
  expect(observations).toEqual([
    expect.objectContaining({ error: expect.stringMatching(/--request_timeout, 10 s/) }),
    ...Array(8).fill("1"),
  ])
  expect(count.peak).toBe(2)
  expect(yield* say("slow", "kept")).toMatch(/lost with an action cut short/)
  expect(queue_time_ms).toBeGreaterThan(30_000)
})

test("a tool takes no more of one request at once than its workers", function* () {
  const { count, send } = yield* open({ workersPerTool: 3 })
  yield* after(10, yield* begin(send(Array.from({ length: 9 }, (_, at) => [`${at}`, "plain 1"]))))
  expect(count).toMatchObject({ acts: 9, peak: 3 })
})

test("past its queue it refuses a whole request unrun, but never one that finishes", function* () {
  const { count, send, say } = yield* open({ mostQueued: 2 })
  const held = yield* begin(
    send([
      ["a", "plain 5"],
      ["b", "plain 5"],
    ]),
  )
  expect(yield* send([["c", "plain"]])).toEqual({
    status: 503,
    detail: expect.stringMatching(/Overloaded.*--max_queued is 2/),
  })
  expect(yield* say("c", "", { finish: [true] })).toBe("")
  yield* after(5, held)
  expect([count.acts, yield* say("c", "plain")]).toEqual([2, "1"])
})

test("with every environment held, a new trajectory waits for one, and is then told why it has none", function* () {
  const { say } = yield* open({ environments: 1, mostAtOnce: 1 })
  yield* say("a", "kept")
  const waiting = yield* begin(say("b", "kept"))
  expect([yield* say("a", "kept"), yield* say("c", "plain")]).toEqual(["2", "1"])
  yield* say("a", "", { finish: [true] })
  expect(yield* Fiber.join(waiting)).toBe("1")
  expect(yield* after(60, yield* begin(say("d", "kept")))).toMatch(/All 1 environments were held/)
})

test("a retry takes over the request that it replaces, and a repeat of an answered one runs again", function* () {
  const { count, say } = yield* open({ mostQueued: 1 })
  for (const [gap, expected] of [
    [1, "1"],
    [30, "2"],
  ]) {
    yield* Fiber.interrupt(yield* begin(say("a", "kept 5")))
    yield* Effect.andThen(settle, TestClock.adjust(gap * 1000))
    expect(yield* after(5, yield* begin(say("a", "kept 5")))).toBe(expected)
  }
  expect(count.acts).toBe(2)
})

test("an action that its caller gave up on is ended, and its trajectory is lost", function* () {
  const { count, say, metrics } = yield* open()
  yield* Fiber.interrupt(yield* begin(say("a", "kept 99")))
  yield* Effect.andThen(settle, TestClock.adjust("61 seconds"))
  expect(count).toMatchObject({ running: 0, sessions: 0 })
  expect(metrics()).toMatchObject({ active_actions: 0, cached_responses: 0, lost_trajectories: 1 })
  expect(yield* say("a", "kept")).toMatch(/lost with an action cut short/)
})

test("a wrong request is refused by its field, and a long integer keeps its digits", function* () {
  const { count, post, send } = yield* open()
  expect(yield* post("{")).toMatchObject({ status: 422, detail: [{ type: "json_invalid" }] })
  expect(yield* send([["a", 1]])).toMatchObject({ status: 422, detail: [{ loc: ["body", "actions", 0] }] })
  expect(yield* send([["a", "kept"]], { finish: [] })).toMatchObject({
    status: 422,
    detail: [{ msg: "Length of finish must match trajectory_ids" }],
  })
  yield* post(
    '{"trajectory_ids": ["a"], "actions": ["plain"], "extra_fields": [{"id": 12345678901234567891, "NaN": NaN}]}',
  )
  expect(JSON.stringify(count.extras)).toBe('[{"id":12345678901234567891,"NaN":null,"trajectory_id":"a"}]')
})
