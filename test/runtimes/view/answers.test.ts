/** Each answer against the same thing worked out plainly from the run's lines. */
import { cpSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { tokenTexts } from "../../../core/http/dashboard/token-texts.ts"
import { sum } from "../../../core/sum.ts"
import { tokenizerInstall } from "../../../providers/engines/tokenizer-files.ts"
import { installFolder } from "../../../providers/host/installs.ts"
import { readLog } from "../../support/cli.ts"
import { folderWith, root } from "../../support/machine.ts"
import { asLines } from "../../support/rows.ts"
import { simulated, viewing } from "./viewing.ts"

const idsOf = (episodes) => episodes.map(({ id }) => id)
const sampled = ({ sequences }) => sequences.flatMap(({ logprobs }) => logprobs.filter((each) => each !== null))
const near = (value) => expect.closeTo(value, 6)

it("filters, sorts and sums up a run of several blocks", async () => {
  const run = simulated({ episodes: 520, steps: 5, heldOut: 8 })
  const all = readLog(run, "episodes")
  const { info, get, ids } = await viewing(run)
  const scored = all.filter(({ reward }) => reward !== null)
  expect(info()).toMatchObject({ episodes: all.length, indexed: 1, state: "finished", lastStep: 5, warnings: [] })
  expect(info().meanReward).toBeCloseTo(sum(scored.map(({ reward }) => reward)) / scored.length)
  const latest = scored.filter(({ step, split }) => step === 5 && split === "train")
  expect(info().latestReward).toEqual(near(sum(latest.map(({ reward }) => reward)) / latest.length))
  expect(sum(Object.values(info().faults))).toBe(all.length - scored.length)

  const says = (text) => (each) => JSON.stringify([each.messages, each.verdicts, each.fault]).includes(text)
  const filters = [
    [{ task: "refunds/518" }, ({ task }) => task === "refunds/518"],
    [{ task: "NDS/5" }, ({ task }) => task.includes("nds/5")],
    [{ fromStep: 2, toStep: 3, task: "" }, ({ step }) => step === 2 || step === 3],
    [{ minReward: 0, maxReward: 0.25 }, ({ reward }) => reward === 0 || reward === 0.25],
    [{ split: "heldOut" }, ({ split }) => split === "heldOut"],
    [{ stop: "fault" }, ({ fault }) => fault],
    [{ fault: "any" }, ({ fault }) => fault],
    [{ fault: "none" }, ({ fault }) => !fault],
    [{ fault: "engine" }, ({ fault }) => fault?.by === "engine"],
    [{ tool: "find_order" }, ({ trace }) => trace.calls.some(({ tool }) => tool === "find_order")],
    [{ text: "ZOË MAR" }, says("Zoë Mar")],
    [{ text: "ß" }, says("ß")],
    [{ text: "delivery date matters" }, says("delivery date matters")],
    [{ text: "no date for" }, says("no date for")],
    [{ text: "http 503" }, says("HTTP 503")],
    [{ text: "timed out", fromStep: 4 }, (each) => says("timed out")(each) && each.step >= 4],
  ]
  for (const [query, holds] of filters) {
    const expected = idsOf(all.filter(holds))
    expect(expected.length, JSON.stringify(query)).toSatisfy((count) => count > 0 && count < all.length)
    expect(await ids(query), JSON.stringify(query)).toEqual(expected)
  }
  const best = scored.toSorted((a, b) => a.reward - b.reward).reverse()
  expect((await ids({ sort: "reward", descending: true })).slice(0, best.length)).toEqual(idsOf(best))
  expect((await get("episodes", { limit: 1000 })).rows).toHaveLength(200)

  const { steps, heldOut } = await get("steps")
  expect(heldOut).toEqual(readLog(run, "held-out"))
  expect(steps).toEqual(
    readLog(run, "steps").map(({ step, reward, faults, staleness, sampledTokens, engine, limitedBy, seconds }) => ({
      ...{ step, episodes: 104, faults, staleness, limitedBy, reward: near(reward) },
      length: near(sampledTokens / (104 - faults)),
      entropy: near(
        -sum(scored.filter((each) => each.step === step && each.split === "train").flatMap(sampled)) / sampledTokens,
      ),
      tokensPerSecond: engine.tokensPerSecond,
      episodesPerSecond: near(104 / seconds),
      engineBusy: engine.busy,
    })),
  )

  const figures = (episodes) => {
    const calls = episodes.flatMap(({ trace }) => trace.calls).filter(({ tool }) => tool === "get_order")
    const rank = (share) =>
      calls.map(({ seconds }) => seconds).sort((a, b) => a - b)[Math.ceil(share * calls.length) - 1]
    const errors = calls.filter(({ isError }) => isError).length
    return {
      calls: calls.length,
      callsPerEpisode: calls.length / episodes.length,
      errors,
      medianSeconds: rank(0.5),
      p95Seconds: rank(0.95),
    }
  }
  const trained = all.filter(({ split }) => split === "train")
  const bySteps = steps.map(({ step }) => ({ step, ...figures(trained.filter((each) => each.step === step)) }))
  expect((await get("tools"))[0]).toEqual({ tool: "get_order", ...figures(trained), steps: bySteps })

  const timeline = await get("timeline", { fromStep: 0 })
  expect([timeline.total, timeline.episodes.length, timeline.steps.length]).toEqual([all.length, 500, 6])
  const starts = timeline.episodes.map(({ began }) => began)
  expect(starts).toEqual(starts.toSorted())
  const atEngine = all.flatMap(({ trace }) =>
    trace.spans.map(([place, from, to]) => (place === "engine" ? to - from : 0)),
  )
  expect((sum(timeline.engine) / timeline.engine.length) * (timeline.to - timeline.from)).toBeCloseTo(sum(atEngine), 0)
  expect(await get("timeline")).toMatchObject({ fromStep: 3, toStep: 5 })
  expect(await get("timeline", { fromStep: 9, toStep: 9 })).toMatchObject({ total: 0, episodes: [], engine: [] })

  const { sequences: _, ...pictured } = all.find(says("data:image/png"))
  expect(await get("episode", { id: pictured.id })).toMatchObject(pictured)
  expect(await ids({ text: "iVBORw0KGgo" })).toEqual([])
  const faulted = all.find(({ fault }) => fault)
  expect(await get("episode", { id: faulted.id })).toMatchObject({ retried: [faulted.fault], advantage: null })
})

it("gives an eval the figures that it reported, in which a task with a fault counts like any other", async () => {
  const run = simulated({ command: "eval", episodes: 8 })
  const like = readLog(run, "episodes").find(({ fault }) => !fault)
  const lines = [1, 1, 1, 0].map((reward, at) => ({ ...like, id: `${at}`, task: `t/${reward}`, reward }))
  writeFileSync(join(run, "episodes.jsonl"), asLines(lines))
  const half = { mean: 0.5, low: 0.1, high: 0.9 }
  const evaluated = { ...half, splits: { heldOut: half }, pass: [{ k: 1, tasks: 2, any: half, all: half }] }
  writeFileSync(join(run, "summary.json"), JSON.stringify(evaluated))
  const { info, get } = await viewing(run)
  expect(info().meanReward).toBe(0.5)
  expect(await get("steps")).toMatchObject({ steps: [{ reward: 0.5 }], evaluated })
})

it("takes what is typed as text, and refuses what it cannot mean", async () => {
  const run = simulated()
  const [first] = readLog(run, "episodes")
  const odd = [
    "100%",
    "a_b",
    "'); DROP TABLE episodes; --",
    '"x" OR *',
    "back\\slash",
    "nul\0byte",
    "ΟΔΟΣ",
    "two\nlines",
    "😀",
  ]
  const calls = (tool) => [{ turn: 1, tool, seconds: 1, isError: true }]
  const saying = (text, id = text) => ({
    ...first,
    id,
    task: id,
    messages: [{ role: "assistant", content: `<${text}>` }],
    trace: { ...first.trace, calls: calls(text) },
  })
  writeFileSync(
    join(run, "episodes.jsonl"),
    asLines([...odd.map((text) => saying(text)), saying("100 aXb", "other"), saying("", "unread")]),
  )
  const { get, ids } = await viewing(run)
  for (const text of odd) {
    expect([await ids({ text }), await ids({ task: text }), await ids({ tool: text })]).toEqual([
      [text],
      [text],
      [text],
    ])
    expect((await get("episode", { id: text })).task).toBe(text)
  }
  expect([await ids({ text: "οδοσ" }), await ids({ task: "%" }), await ids({ tool: "" })]).toEqual([
    ["ΟΔΟΣ"],
    ["100%"],
    ["unread"],
  ])
  await expect(get("episodes", { sort: "id; --" })).rejects.toThrow(/^400: sort/)
  await expect(get("episodes", { minReward: "high" })).rejects.toThrow("400: minReward: must be a number.")
  await expect(get("episodes", { txt: "a" })).rejects.toThrow('Did you mean "text"?')
  await expect(get("tokens", { id: "none" })).rejects.toThrow('404: There is no episode "none"')
})

it("puts the tools past the thirtieth together", async () => {
  const run = simulated()
  const first = readLog(run, "episodes").find(({ split }) => split === "train")
  const calls = Array.from({ length: 35 }, (_, at) => ({
    turn: 1,
    tool: `tool${10 + at}`,
    seconds: at,
    isError: false,
  }))
  writeFileSync(join(run, "episodes.jsonl"), asLines([{ ...first, trace: { ...first.trace, calls } }]))
  const tools = await (await viewing(run)).get("tools")
  expect([tools.length, tools.at(-1)]).toMatchObject([31, { tool: null, calls: 5, medianSeconds: 32 }])
})

it("opens a released run of a chat engine, and one of tokens with no traces", async () => {
  const released = await viewing(join(root, "test/stored/eval-1"))
  expect(released.info()).toMatchObject({ episodes: 2, meanReward: 0.5, warnings: [] })
  expect((await released.get("steps")).steps).toMatchObject([{ step: 0, reward: 0.5, length: null, entropy: null }])
  expect((await released.get("episodes", { text: '"ODD' })).rows).toMatchObject([
    { preview: "odd", tokens: null, seconds: null },
  ])
  expect(await released.get("tokens", { id: "0:task/0:0" })).toEqual({
    sequences: [],
    note: expect.stringContaining("chat"),
  })
  expect(await released.get("timeline")).toMatchObject({ total: 0, episodes: [] })

  const run = simulated()
  const traced = await (await viewing(run)).get("tools")
  writeFileSync(join(run, "episodes.jsonl"), asLines(readLog(run, "episodes").map(({ trace: _, ...rest }) => rest)))
  const tools = await (await viewing(run)).get("tools")
  expect(tools).toMatchObject(traced.map(({ tool, calls }) => ({ tool, calls, errors: null, medianSeconds: null })))
})

it("gives each token's text from a tokenizer on this machine, or says why not", async () => {
  const run = simulated()
  const { id, sequences, messages } = readLog(run, "episodes").find(({ stop }) => stop === "answered")
  const { get } = await viewing(run)
  const tokens = await get("tokens", { id })
  const [{ texts, ids, mask, promptLength }] = tokens.sequences
  expect(ids).toEqual([...sequences[0].promptIds, ...sequences[0].responseIds])
  expect(texts.slice(0, promptLength).join("")).toContain(messages[1].content)
  expect(texts.filter((_, at) => mask[at]).join("")).toContain(messages.at(-1).content)
  expect(texts.slice(texts.indexOf("€") - 2, texts.indexOf("€"))).toEqual(["", ""])

  const hub = folderWith()
  vi.stubEnv("HF_HUB_CACHE", hub)
  renameSync(join(run, "model"), join(hub, "aside"))
  expect(await get("tokens", { id })).toMatchObject({
    sequences: [{ texts: null }],
    note: expect.stringContaining("refunds-1b is not on"),
  })
  for (const place of [
    join(hub, "models--simulated--refunds-1b/snapshots/abc"),
    installFolder(tokenizerInstall("simulated/refunds-1b")),
  ]) {
    cpSync(join(hub, "aside"), place, { recursive: true })
    expect(await get("tokens", { id })).toEqual(tokens)
    rmSync(place, { recursive: true })
  }
  mkdirSync(join(run, "model"))
  writeFileSync(join(run, "model/tokenizer.json"), '{"model":')
  expect((await get("tokens", { id })).note).toContain("cannot be used")
})

it("splits any bytes' text among their tokens, and keeps a space that a decoder drops at the start", () => {
  const pieces = [
    [32, 97],
    [32, 0xf0],
    [0x9f],
    [0x98, 0x80, 0xe2],
    [0x82, 0xac],
    ...Array(6).fill([0xff]),
    [32, 98],
    [0xe2],
  ]
  const decode = (ids) => new TextDecoder().decode(Uint8Array.from(ids.flatMap((id) => pieces[id]))).replace(/^ /, "")
  const texts = tokenTexts([...pieces.keys()], decode)
  expect(texts.slice(0, 5)).toEqual(["a", " ", "", "😀", "€"])
  expect(texts.join("")).toBe(decode([...pieces.keys()]))
})

it("shows a run although its cache is in a folder that cannot be made", async () => {
  const { info } = await viewing(simulated(), "/proc/none/cache")
  expect(info()).toMatchObject({ indexed: 1, warnings: [expect.stringContaining("The index will not be kept")] })
})
