/** Runs that the real loop and store wrote. The trainer only keeps its batches. */
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { Engine, makeTasks, Pool, Progress } from "../../../core/index.ts"
import { RunStore } from "../../../core/run/run-store.ts"
import { Settings } from "../../../core/run/settings.ts"
import { train } from "../../../core/training/train.ts"
import { Trainer } from "../../../core/training/trainer.ts"
import { openStore } from "../../../runtimes/run/store.ts"
import { doer } from "../../support/actions.ts"
import { readLog } from "../../support/cli.ts"
import { folderWith, onPlatform } from "../../support/machine.ts"
import { asLines } from "../../support/rows.ts"
import { call, scripted } from "../../support/scripted.ts"
import { simulated, viewing } from "./viewing.ts"

/** Row 0 always passes. Answers are of many lengths, up to and past the token limit. */
const policy = (turn, text, seed) =>
  turn === 0 ? call("look") : `${text.includes("row 0") || seed % 3 ? "done" : "no"}${"!".repeat(seed % 130)}`

const TASK = {
  dataset: [0, 1, 2].map((n) => ({ n })),
  heldOut: [{ n: 3 }],
  instruction: "Say done, row {{n}}.",
  tools: [{ name: "look", description: "", run: () => "seen" }],
  limits: { tokens: 260 },
  evaluators: [{ type: "function", run: ({ answer }) => answer.startsWith("done") }],
}

async function trained(given) {
  const [out, rows] = [folderWith(), []]
  const settings = Settings.parse({ out, steps: 2, groups: 3, groupSize: 4, ...given })
  const isolation = { sandbox: "process", confined: false, sharedServers: [] }
  const manifest = {
    formatVersion: 1,
    command: "train",
    startedAt: new Date().toISOString(),
    tasks: "t",
    settings,
    isolation,
  }
  const nothing = () => Effect.void
  const reinforce = (batch) => Effect.sync(() => rows.push(...batch.rows) && {})
  await Effect.flatMap(makeTasks(TASK, doer()), (tasks) => train(tasks, settings)).pipe(
    Effect.provideServiceEffect(RunStore, openStore(manifest)),
    Effect.provide(Pool.layer(8)),
    Effect.provideService(Engine, scripted(policy)),
    Effect.provideService(Trainer, { reinforce, publish: nothing, save: nothing, checkpoint: nothing }),
    Effect.provideService(Progress, () => {}),
    onPlatform,
  )
  return { run: out, rows }
}

function amend(run, change) {
  const manifest = JSON.parse(readFileSync(join(run, "run.json"), "utf8"))
  writeFileSync(join(run, "run.json"), JSON.stringify({ ...manifest, ...change(manifest) }))
}

it.each(["grpo", "dr_grpo", "rloo", "dapo"])("shows the advantages that %s trained on", async (algorithm) => {
  const { run, rows } = await trained({ algorithm })
  const { get, info } = await viewing(run)
  expect(info()).toMatchObject({ state: "finished", warnings: [] })
  const stored = readLog(run, "episodes")
  const notes = []
  let [count, differing] = [0, 0]
  for (const id of new Set(stored.filter(({ split }) => split === "train").map(({ group }) => group))) {
    const { episodes, note } = await get("group", { id })
    const shown = episodes.map(({ advantage }) => advantage).filter((advantage) => advantage !== 0)
    expect(shown).toEqual(rows.filter(({ group }) => group === id).map(({ advantage }) => advantage))
    expect(await get("episode", { id: episodes[1].id })).toEqual(episodes[1])
    count += shown.length
    differing = Math.max(differing, new Set(shown).size)
    notes.push(note)
  }
  expect(count).toSatisfy((each) => each === rows.length && each > 0)
  // Rewards are 0 or 1, so only the penalty for length gives a third value.
  expect([differing > 2, notes.some((note) => note.includes("left out of the batch"))]).toEqual([
    algorithm === "dapo",
    algorithm === "dapo",
  ])
  expect((await get("steps")).steps).toMatchObject(
    readLog(run, "steps").map(({ reward }) => ({ reward, entropy: 0.5 })),
  )
  expect(await get("tools")).toMatchObject([{ tool: "look", callsPerEpisode: 1, errors: 0 }])
  expect((await get("timeline")).total).toBe(stored.length)
})

it("leaves a fault out of its group, and says why where it can give no advantages", async () => {
  const run = simulated({ episodes: 8, steps: 1 })
  const [heldOut, members] = Map.groupBy(readLog(run, "episodes"), ({ split }) => split).values()
  const rewards = [1, 0, 0, 0, 0, 1, 1, null]
  const group = members.map((each) => ({ ...each, reward: rewards[each.id.at(-1)] }))
  const write = (episodes) => writeFileSync(join(run, "episodes.jsonl"), asLines(episodes))
  const set = (change) => amend(run, ({ settings }) => ({ settings: { ...settings, ...change } }))
  write([...heldOut, ...group])
  set({ algorithm: "dr_grpo" })
  const { get } = await viewing(run)
  const advantages = async () => (await get("group", { id: group[0].group })).episodes.map(({ advantage }) => advantage)
  const expected = rewards.map((reward) => (reward === null ? null : reward - 3 / 7))
  expect(await advantages()).toEqual(expected)
  async function refuses(why, id = group[0].group) {
    const { episodes, note } = await get("group", { id })
    expect([note, ...new Set(episodes.map(({ advantage }) => advantage))]).toEqual([expect.stringContaining(why), null])
  }
  await refuses("Held-out", heldOut[0].group)

  // Resumed later with larger groups, which does not touch this one.
  amend(run, ({ startedAt, settings }) => ({ startedAt: "2030-01-01T00:00:00Z", earlier: [{ startedAt, settings }] }))
  set({ groupSize: 16 })
  expect(await advantages()).toEqual(expected)
  write(group.map(({ trace: _, ...rest }) => rest))
  await refuses("resumed with other settings")
  amend(run, () => ({ earlier: [] }))
  await refuses("8 of its 16")
  set({ groupSize: 8, overlongPenalty: 1 })
  await refuses("token limit")
  set({ trainer: "verl" })
  await refuses("worked out by verl")
  amend(run, () => ({ regraded: { from: "elsewhere" } }))
  await refuses("scored again")
})

it("gives a link of its own to each episode and group of callers that use a name twice", async () => {
  const run = simulated()
  const first = readLog(run, "episodes").find(({ split }) => split === "train")
  const episodes = [1, 2, 2].map((step, at) => ({ ...first, id: "e", group: "g", step, reward: at }))
  writeFileSync(join(run, "episodes.jsonl"), asLines(episodes))
  amend(run, () => ({ command: "serve" }))
  const { get } = await viewing(run)
  const { rows } = await get("episodes")
  const shown = await Promise.all(rows.map(({ id }) => get("episode", { id })))
  expect(shown.map(({ reward }) => reward)).toEqual([0, 1, 2])
  expect((await get("group", { id: rows[1].group })).episodes).toEqual(shown.slice(1))
})
