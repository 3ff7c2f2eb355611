/** The library's two faces. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { expect, it } from "vitest"
import * as Effectful from "../../runtimes/effect.ts"
import { BadInput, evaluate, exportRun, rollout, train } from "../../runtimes/index.ts"
import { chatApi, jsonApi } from "../support/http.ts"
import { descendantsOf, folderWith } from "../support/machine.ts"
import { withShell } from "../support/sandboxed.ts"

const task = { ...withShell, instruction: "Count.", evaluators: [{ type: "answer", equals: 1 }] }
const on = ({ url }, more) => ({ engine: "openai", engineUrl: url, model: "m", ...more })
const servers = () => descendantsOf(process.pid).filter(({ command }) => command.includes("shell-server"))

it("evaluates with a promise, reports progress, and reads the run back", async () => {
  const events = []
  const options = { samples: 2, out: join(folderWith(), "run"), onProgress: ({ type }) => events.push(type) }
  const summary = await evaluate(task, on(await chatApi([["count", "{}"], "1"]), options))
  expect(summary).toMatchObject({ mean: 1, episodes: 2 })
  expect(events.filter((type) => type === "episode")).toHaveLength(2)
  expect(await Array.fromAsync(exportRun(summary.run))).toMatchObject([{ reward: 1 }, { reward: 1 }])
})

it("stops the rest of a rollout when its loop is left", async () => {
  const api = await chatApi(["1"])
  for await (const episode of rollout(task, on(api, { samples: 500, environments: 2 }))) {
    expect(episode.reward).toBe(1)
    break
  }
  expect(api.requests.length).toBeLessThan(10)
  expect(servers()).toEqual([])
})

it.for([
  ["evaluate", (options) => evaluate(task, { ...options, out: join(folderWith(), "run") })],
  ["rollout", (options) => Array.fromAsync(rollout(task, options))],
])("%s rejects with a signal's reason, once everything is cleaned up", async ([, run]) => {
  const controller = new AbortController()
  const api = await jsonApi(() => new Promise(() => controller.abort(new Error("enough"))))
  await expect(run(on(api, { signal: controller.signal }))).rejects.toThrow("enough")
  expect(servers()).toEqual([])
})

it("lets a rollout, which stores nothing, share its settings with a run that has been made", async () => {
  const out = folderWith({ "run.json": "{}" })
  const options = on(await chatApi(["1"]), {
    config: join(folderWith({ "s.json": JSON.stringify({ out }) }), "s.json"),
  })
  expect(await Array.fromAsync(rollout(task, options))).toMatchObject([{ reward: 1 }])
  await expect(evaluate(task, options)).rejects.toThrow("is not empty")
})

it("rejects bad options with BadInput", async () => {
  const error = await train(task, { step: 1 }).catch((error) => error)
  expect(error).toBeInstanceOf(BadInput)
  expect(error.message).toBe('options: unknown key "step". Did you mean "steps"?')
})

it("gives the same rollout as an Effect stream", async () => {
  const episodes = Effectful.rollout(task, on(await chatApi(["2"]), { samples: 2 }))
  expect(await Effect.runPromise(Stream.runCollect(episodes))).toMatchObject([{ reward: 0 }, { reward: 0 }])
})
