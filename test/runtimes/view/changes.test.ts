/** Runs that grow, are cut short, resumed, replaced or damaged, and an index that is. */
import {
  appendFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs"
import { dirname, join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import * as Effect from "effect/Effect"
import { expect, it, vi } from "vitest"
import { PastBefore } from "../../../core/run/outside.ts"
import { lockRun } from "../../../runtimes/run/lock.ts"
import { rewind } from "../../../runtimes/run/rewind.ts"
import { indexFileOf } from "../../../runtimes/view/database.ts"
import { readLog } from "../../support/cli.ts"
import { folderWith, onPlatform } from "../../support/machine.ts"
import { asLines } from "../../support/rows.ts"
import { simulated, viewing } from "./viewing.ts"

const logOf = (run) => join(run, "episodes.jsonl")
const idsIn = (run) => readLog(run, "episodes").map(({ id }) => id)
const SEVERAL_BLOCKS = { episodes: 400, steps: 5 }

it("follows a live run to where a new index of it would be, and writes nothing to it", async () => {
  const run = simulated({ ...SEVERAL_BLOCKS, finished: false })
  const whole = readFileSync(logOf(run))
  rmSync(logOf(run))
  const live = await viewing(run)
  const follow = async () => {
    const revisions = new Set([live.info().revision])
    for (let at = 0; at < whole.length; at += 1_500_000) {
      appendFileSync(logOf(run), whole.subarray(at, at + 1_500_000))
      const lines = readFileSync(logOf(run), "latin1").split("\n").length - 1
      expect(live.info()).toMatchObject({ state: "live", episodes: lines, indexed: 1, warnings: [] })
      expect((await live.get("episodes", { text: "help desk" })).total).toBe(lines)
      expect(revisions.has(live.info().revision)).toBe(false)
      revisions.add(live.info().revision)
    }
  }
  await onPlatform(Effect.andThen(lockRun(run), Effect.promise(follow)))
  const files = readdirSync(run)
  const fresh = await viewing(run)
  for (const route of ["steps", "tools", "timeline"]) expect(await live.get(route)).toEqual(await fresh.get(route))
  expect([live.info().state, readdirSync(run)]).toEqual(["stopped", files])
})

it("answers for the part that is indexed, and goes on from there when it is started again", async () => {
  const run = simulated(SEVERAL_BLOCKS)
  const first = await viewing(run)
  first.shelf.work()
  await first.close()
  const index = new DatabaseSync(indexFileOf(run))
  // As another `view` does while it indexes.
  index.exec("BEGIN IMMEDIATE")
  const { shelf, request, ids } = await viewing(run, first.cache)
  const [{ indexed, episodes }] = shelf.list()
  expect(indexed).toSatisfy((share) => share > 0.3 && share < 0.9)
  expect((await (await request("episodes")).json()).total).toBe(episodes)
  vi.setSystemTime(Date.now() + 11_000)
  const [{ warnings }] = shelf.list()
  vi.useRealTimers()
  expect(warnings).toEqual([expect.stringContaining("may be suspended")])
  index.close()
  expect(await ids()).toEqual(idsIn(run))
})

it("shows what a run holds now, after it was rewound, edited or replaced", async () => {
  const run = simulated(SEVERAL_BLOCKS)
  const before = readLog(run, "episodes")
  const { ids, get, info } = await viewing(run)
  expect(await ids({ text: "teapot" })).not.toEqual([])

  // An outside trainer's run is rewound with no change to run.json, and here grows past its old end unseen.
  await rewind(run, new PastBefore(3))
  const other = readLog(simulated({ ...SEVERAL_BLOCKS, episodes: 480, seed: 1 }), "episodes")
  appendFileSync(logOf(run), asLines(other.filter(({ step }) => step >= 3)))
  expect(await ids()).toEqual(idsIn(run))
  expect(await ids({ text: "teapot" })).toEqual(await (await viewing(run)).ids({ text: "teapot" }))

  writeFileSync(logOf(run), readFileSync(logOf(run), "utf8").replace("help desk", "HELP KIOS"))
  expect(await ids({ text: "help kios" })).toEqual([before[0].id])

  rmSync(run, { recursive: true })
  cpSync(simulated({ command: "eval", episodes: 8 }), run, { recursive: true })
  expect(info()).toMatchObject({ episodes: 8, manifest: { command: "eval" } })
  expect((await get("steps")).steps).toMatchObject([{ step: 0, episodes: 8, limitedBy: "engine" }])
})

it("never gives another episode for one whose bytes changed unseen", async () => {
  const run = simulated()
  utimesSync(logOf(run), 1000, 1000)
  const { get, ids } = await viewing(run)
  const [id] = await ids()
  writeFileSync(logOf(run), readFileSync(logOf(run), "utf8").replace("help desk", "HELP KIOS"))
  utimesSync(logOf(run), 1000, 1000)
  await expect(get("episode", { id })).rejects.toThrow("409: The run has changed")
  expect((await get("episode", { id })).messages[0].content).toContain("HELP KIOS")
})

it("opens a run with any of its files cut off anywhere", async () => {
  const run = simulated({ episodes: 8, steps: 1, heldOut: 1 })
  const { id, group } = readLog(run, "episodes")[1]
  const retry = { id, step: 1, by: "engine", message: "down" }
  writeFileSync(join(run, "retries.jsonl"), asLines([retry]))
  const { info, get } = await viewing(run)
  for (const name of readdirSync(run).filter((each) => each !== "model")) {
    const whole = readFileSync(join(run, name))
    for (const end of [0, 1, whole.indexOf("\n"), whole.length >> 1, whole.length - 1]) {
      const left = whole.subarray(0, end)
      writeFileSync(join(run, name), left)
      const lines = name === "episodes.jsonl" ? left.toString().split("\n").length - 1 : 10
      const isCut = name.endsWith(".json") || (end > 0 && left.at(-1) !== 10 && name !== "retries.jsonl")
      const warnings = isCut ? [expect.stringContaining(name)] : []
      expect(info(), `${name} at ${end}`).toMatchObject({ episodes: lines, indexed: 1, warnings })
      for (const route of ["steps", "episodes", "tools", "timeline"]) await get(route)
      if (lines > 1) await Promise.all([get("episode", { id }), get("tokens", { id }), get("group", { id: group })])
    }
    writeFileSync(join(run, name), whole)
  }
})

it("leaves damaged lines out by number, and finds the text of those after them", async () => {
  const run = simulated()
  const [first, ...rest] = readLog(run, "episodes")
  const wrong = [null, { ...first, messages: [null] }, { ...first, reward: "1" }, { ...first, sequences: [{}] }]
  const long = { ...first, id: "long", messages: [{ role: "user", content: `${"é".repeat(2 ** 21)}needle` }] }
  writeFileSync(logOf(run), `${asLines([first])}\0\0\0\n{"id":\n${asLines([...wrong, long, ...rest])}`)
  appendFileSync(join(run, "steps.jsonl"), "[]\n")
  const { info, ids } = await viewing(run)
  expect(info().warnings).toEqual([
    "episodes.jsonl: left out 6 damaged lines: 2, 3, 4, 5, 6 and others.",
    "steps.jsonl: left out line 3, which is damaged.",
  ])
  expect([await ids({ text: "éneedle" }), await ids({ text: "help desk" })]).toEqual([
    ["long"],
    [first, ...rest].map(({ id }) => id),
  ])
})

it("makes a deleted or damaged index again, and does without a cache that cannot be written", async () => {
  const run = simulated()
  const { cache, close, ids, info } = await viewing(run)
  info()
  rmSync(join(cache, "views"), { recursive: true })
  const expected = await ids({ text: "refund" })
  expect(expected).toEqual(idsIn(run))
  await close()
  const file = indexFileOf(run)
  for (const spoil of [
    (bytes) => bytes.fill(7),
    (bytes) => bytes.fill(7, 40_000),
    (bytes) => bytes.subarray(0, 50_000),
  ]) {
    writeFileSync(file, spoil(readFileSync(file)))
    const again = await viewing(run, cache)
    expect([await again.ids({ text: "refund" }), again.info().warnings]).toEqual([expected, []])
    await again.close()
  }
  expect(statSync(dirname(file)).mode & 0o077).toBe(0)

  utimesSync(file, 0, 0)
  await viewing(folderWith(), cache)
  expect(readdirSync(dirname(file))).toEqual([])

  const without = await viewing(run, join(folderWith({ file: "" }), "file"))
  expect(await without.ids({ text: "refund" })).toEqual(expected)
  expect(without.info().warnings).toEqual([expect.stringContaining("TILTYARD_CACHE")])
})

it("finds runs that appear later, tells namesakes apart, and passes over one of a later release", async () => {
  const folder = folderWith({ "later/run.json": '{"formatVersion": 2}', "notes.txt": "" })
  const { shelf, notices } = await viewing(folder)
  expect([shelf.list(), notices]).toEqual([[], [expect.stringContaining("format 2. Upgrade")]])
  const run = simulated({ episodes: 8, steps: 1 })
  for (const path of ["one", "sweep/one", "sweep/two"]) cpSync(run, join(folder, path), { recursive: true })
  expect(shelf.list().map(({ name }) => name.split("/").slice(-2).join("/"))).toEqual(
    expect.arrayContaining(["sweep/one", "two"]),
  )
  expect(new Set(shelf.list().map(({ key }) => key)).size).toBe(3)
  rmSync(join(folder, "sweep"), { recursive: true })
  rmSync(logOf(join(folder, "one")))
  mkdirSync(logOf(join(folder, "one")))
  expect(shelf.list()).toMatchObject([
    { name: "one", warnings: expect.arrayContaining([expect.stringContaining("EISDIR")]) },
  ])
})
