/**
 * The real veRL on a CPU, with Ray and TransferQueue, plays through `tiltyard serve` and a real MCP server. Its
 * trainers run as they are, up to the model's own passes. SmolLM2 calls tools here because it is shown two
 * examples. They use different folders and only one is rewarded, so its rewards are mixed.
 */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { Settings } from "../../../core/run/settings.ts"
import { sum } from "../../../core/sum.ts"
import { makeTasks } from "../../../core/task/task.ts"
import { makeBatch } from "../../../core/training/batch.ts"
import { pythonPackage } from "../../../providers/host/python.ts"
import { readLog, runtimes } from "../../support/cli.ts"
import { root } from "../../support/machine.ts"
import { askPython, SMOL } from "../../support/python.ts"
import { call } from "../../support/scripted.ts"
import { askVerl, launch } from "./verl/launch.ts"

const scratch = mkdtempSync(join(tmpdir(), "verl-"))
const TOKENS = 100

/** By the files that their tasks move. Of a group on `faultN…`, N episodes are faults. */
const FILES = {
  real: ["fault1", "fault10"],
  faults: ["plum", "fault1b", "fault3", "fault4", "full", "long"],
  heldOut: ["fig", "fault1c"],
  stale: Array.from({ length: 12 }, (_, at) => `row${at}`),
}
const rowsOf = (names) => names.map((name) => ({ name, more: name === "long" ? " Please.".repeat(400) : "" }))
const shown = (name, folder) => [
  { role: "user", content: `Move ${name}.txt away.` },
  { role: "assistant", content: call("move_file", { source: `${name}.txt`, destination: `${folder}/${name}.txt` }) },
]
const server = join(root, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
const file = {
  name: "tidy",
  dataset: rowsOf([...FILES.real, ...FILES.faults, ...FILES.stale]),
  heldOut: rowsOf(FILES.heldOut),
  instruction: [
    ...shown("cat", "bin"),
    ...shown("dog", "box"),
    { role: "user", content: "Move {{name}}.txt away.{{more}}" },
  ],
  mcpServers: { files: { command: process.execPath, args: [server, "{{workdir}}"] } },
  tools: ["move_file"],
  stateless: true,
  files: { "{{name}}.txt": "", "box/.keep": "", "bin/.keep": "" },
  limits: { turns: 2, tokens: TOKENS, startSeconds: 300 },
  evaluators: [{ type: "command", run: ["test", "-f", "box/{{name}}.txt"] }],
  // Every training episode waits for its group, under each of veRL's trainers.
  terms: [{ type: "curiosity", amount: 0 }],
}
const { tasks } = Effect.runSync(makeTasks(file))
const tasksOf = (names) => names.map((name) => tasks.find(({ row }) => row.name === name))
const idOf = (name) => tasksOf([name])[0].id

const SHARED = {
  ...{ model: SMOL, sampling: { temperature: 0.9, maxTokens: 64 }, overlongPenalty: 0.5, overlongBuffer: 0.5 },
  ...{ steps: 1, groups: 2, groupSize: 4, samples: 4, miniBatches: 1 },
}
const SMALL = [
  "actor_rollout_ref.rollout.agent.num_workers=1",
  "transfer_queue.backend.SimpleStorage.num_data_storage_units=1",
  "data.max_prompt_length=768",
  "data.shuffle=false",
  "trainer.save_freq=-1",
]
const LOSSES = {
  grpo: { algorithm: "grpo" },
  dr_grpo: { algorithm: "dr_grpo" },
  rloo: { algorithm: "rloo" },
  dapo: { algorithm: "dapo" },
  "a KL term, by sequence": { kl: 0.1, importanceSampling: "sequence", lossAggregation: "seq-mean-token-mean" },
  "no importance weights": { importanceSampling: "off", clipLow: 0.1, clipHigh: 0.4 },
}

function launchOf(name, settings, training, { heldOut = [], overrides = [] } = {}) {
  const launching = { training, heldOut, folder: join(scratch, name), overrides: [...SMALL, ...overrides] }
  return launch({ ...SHARED, ...settings }, launching)
}

let [service, seen, episodes] = []
beforeAll(async () => {
  writeFileSync(join(scratch, "task.json"), JSON.stringify(file))
  // The engine holds four groups of two at once.
  writeFileSync(join(scratch, "settings.json"), JSON.stringify({ ...SHARED, stages: { run: 8 } }))
  const flags = ["--model", SMOL, "--config", "settings.json", "--out", "run", "--sandbox", "process"]
  const [node, ...words] = [...runtimes.node, "serve", "task.json", ...flags, "--environments", "8", "--port", "0"]
  service = spawn(node, [...words, "--json"], { cwd: scratch, stdio: ["ignore", "pipe", "inherit"] })
  const [line] = await Promise.race([once(service.stdout, "data"), once(service, "exit")])

  const heldOut = tasksOf(FILES.heldOut)
  const stale = { placement: "async", maxStaleness: 2, steps: 5, groupSize: 2 }
  const runs = {
    real: launchOf("real", { algorithm: "dapo" }, tasksOf(FILES.real)),
    faults: launchOf("faults", { groups: FILES.faults.length }, tasksOf(FILES.faults), { heldOut }),
    v0: launchOf("v0", {}, tasksOf(["plum", "fault1b", "fault4"]), { heldOut, overrides: ["trainer.use_v1=false"] }),
    stale: launchOf("stale", stale, tasksOf(FILES.stale)),
    stopped: launchOf("stopped", stale, [{ ...tasks[0], id: "gone" }]),
  }
  const losses = Object.entries(LOSSES).map(([name, settings]) => [name, launchOf("loss", settings, tasks)])
  const wordsOf = (entries) => Object.fromEntries(entries.map(([name, { words }]) => [name, words]))
  const given = { runs: wordsOf(Object.entries(runs)), losses: wordsOf(losses), scratch }
  seen = await askVerl("runs.py", given, scratch, { ...runs.real.env, TILTYARD_URL: JSON.parse(line).url })
  episodes = readLog(join(scratch, "run"), "episodes")
}, 1_200_000)

afterAll(async () => {
  if (service?.kill()) await once(service, "exit")
  rmSync(scratch, { recursive: true, force: true })
})

const near = (value) => expect.closeTo(value, 4)
const mean = (values) => sum(values) / values.length
const keyOf = ({ group, responses }) => `${group} ${responses}`
const sorted = (rows) => rows.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)))
const playedFor = (rows) => episodes.filter(({ group }) => rows.some((row) => row.group === group))
const rewardsOf = (some) => some.flatMap(({ reward }) => reward ?? [])
const on = (name, rows) => rows.filter(({ task }) => task === idOf(name))

/** What veRL holds is what the run holds, to the token. */
function expectExact(rows) {
  const scored = playedFor(rows).filter(({ reward }) => reward !== null)
  const expected = scored.map(({ group, sequences: [{ promptIds, responseIds, mask, logprobs }] }) => ({
    ...{ group, prompts: promptIds, responses: responseIds, response_mask: mask },
    rollout_log_probs: logprobs.map((each) => near(each ?? 0)),
  }))
  expect(sorted(rows.filter((row) => row.response_mask.includes(1)))).toMatchObject(sorted(expected))
}

describe("with a real model", () => {
  it("veRL's batch has the sampled tokens of episodes that moved a file or did not, and no row for a fault", () => {
    const [rows] = seen.real.steps
    const played = playedFor(rows)
    expect(new Set(played.map(({ reward }) => reward))).toEqual(new Set([0, 1, null]))
    expect(played.every(({ fault, terms }) => fault || /of the group's/.test(terms[0].reason))).toBe(true)
    expect(JSON.stringify(played.map(({ messages }) => messages))).toMatch(/Successfully moved/)
    expect(rows).toHaveLength(rewardsOf(played).length)
    expectExact(rows)
    expect(seen.real.gap).toBeLessThan(1e-3)
  })

  const batchUnder = (name) => {
    const groups = Map.groupBy(playedFor(seen.real.steps[0]), ({ group }) => group)
    const played = [...groups.values()].map((episodes) => ({ episodes, tokenLimit: TOKENS }))
    return makeBatch(played, Settings.parse({ ...SHARED, ...LOSSES[name] })).rows
  }

  it.for(Object.keys(LOSSES))("veRL's advantages are the local trainer's: %s", (name) => {
    const ours = batchUnder(name).map(({ group, responseIds, mask, advantage }) => ({
      group,
      responses: responseIds,
      advantages: mask.map((each) => near(each * advantage)),
    }))
    expect(sorted(seen.real.losses[name].rows)).toMatchObject(sorted(ours))
  })

  it("veRL's losses are the local trainer's", async () => {
    const given = Object.entries(LOSSES).map(([name, own]) => [Settings.parse({ ...SHARED, ...own }), batchUnder(name)])
    const ours = await askPython(
      `sys.path.insert(0, ${JSON.stringify(pythonPackage)})
import torch
from tiltyard.local.objective import Objective, divergence

def loss(settings, row):
    objective = Objective(*(settings[key] for key in ["clipLow", "clipHigh", "kl", "importanceSampling", "importanceCap"]))
    ids, sampled = torch.tensor([each[:2] for each in zip(row["responseIds"], row["logprobs"], row["mask"]) if each[2]]).T
    old = sampled + 0.9 * ids.sin()
    new = old + 1.3 * ids.cos()
    clipped = objective.clipped(new - (sampled if objective.importance == "off" else old), torch.tensor(row["advantage"]))
    weighed = clipped * objective.importance_weights(old - sampled, [len(ids)])
    return float((weighed + objective.kl * divergence(new, sampled)).sum() * row["share"])

result = [sum(loss(settings, row) for row in rows) for settings, rows in given]`,
      given,
    )
    const played = playedFor(seen.real.steps[0])
    // As the launcher's caveat says, a mean over sequences counts the rows that veRL puts in the faults' place.
    const scale = ({ lossAggregation }) =>
      lossAggregation === "token-mean" ? 1 : played.length / rewardsOf(played).length
    const ratios = Object.keys(LOSSES).map((name, at) => (seen.real.losses[name].loss * scale(given[at][0])) / ours[at])
    expect(ratios).toEqual(ours.map(() => expect.closeTo(1, 3)))
  }, 300_000)
})

describe("V1", () => {
  it("asks the engine for the turn's limits and stop ids, with veRL's sampling", () => {
    const wanted = { max_tokens: 64, stop_token_ids: [2, 0], temperature: 0.9, top_k: -1, logprobs: true }
    expect(seen.faults.requests[0]).toMatchObject(wanted)
  })

  it("gives the only scored episode of a group no advantage, and a group of faults no rows", () => {
    const [rows] = seen.faults.steps
    expect(["plum", "fault1b", "fault3", "fault4"].map((name) => on(name, rows).length)).toEqual([4, 3, 4, 0])
    const lone = on("fault3", rows)
    expect(rewardsOf(playedFor(lone))).toEqual([1])
    expect(lone.filter((row) => row.response_mask.includes(1))).toHaveLength(1)
    expect(lone.flatMap(({ advantages }) => advantages).every((each) => each === 0)).toBe(true)
  })

  it("scores an episode whose context was full before a token, and never cuts a prompt", () => {
    const [rows] = seen.faults.steps
    expect(on("full", episodes)).toMatchObject(Array(4).fill({ reward: 0, stop: "token_limit" }))
    expect(on("full", rows)).toMatchObject(Array(4).fill({ response_mask: [0], rm_scores: [-0.5] }))
    const fault = { message: expect.stringMatching(/more than 768 tokens. Raise veRL's data.max_prompt_length/) }
    expect(on("long", episodes)).toMatchObject(Array(4).fill({ reward: null, fault }))
    expect(on("long", rows)).toEqual([])
  })

  it("validates on the mean of the scored episodes, without the penalty for length", () => {
    const last = episodes.filter(({ split, step }) => split === "heldOut" && step === 1)
    expect([last.length, rewardsOf(last).length]).toEqual([8, 7])
    const expected = mean(FILES.heldOut.map((name) => mean(rewardsOf(on(name, last)))))
    expect(seen.faults.logged[0]["val-core/tiltyard/reward/mean@4"]).toEqual(near(expected))
  })

  it("waits for slow groups, which reach the staleness bound and never pass it, with turns resumed after aborts", () => {
    const { steps, logged } = seen.stale
    const worst = steps.map((rows, at) => Math.max(...rows.map((row) => at - row.min_global_steps)))
    expect(Math.max(...worst)).toBe(2)
    expect(logged.map((metrics) => metrics["training/off_policy/trajectory_staleness_worst/max"])).toEqual(worst)
    expect(steps.map((rows) => rows.length)).toEqual([4, 4, 4, 4, 4])
    const trained = steps.flat().map(({ task }) => task)
    expect(trained).toEqual(expect.arrayContaining(FILES.stale.slice(0, 8).map(idOf)))

    expect(steps.flat().some((row) => row.min_global_steps < row.max_global_steps)).toBe(true)
    expect(new Set(steps.flat().map(({ responses }) => String(responses))).size).toBe(1)
    expectExact(steps.flat())
    for (const row of steps.flat()) {
      expect(playedFor([row]).map(({ sequences }) => sequences[0].versions[0])).toContain(row.min_global_steps)
    }
  })

  it("stops the asynchronous trainer when the service refuses, but not one that resumes its checkpoint", () => {
    const error = expect.stringMatching(/Tiltyard stops the run.*no task "gone"/)
    expect(seen.stopped).toEqual({ error, stopsTheNextJob: false })
  })
})

describe("v0", () => {
  it("gives a fault a masked row with its group's mean, across workers, and keeps it out of the metrics", () => {
    const { rows } = seen.v0
    expectExact(rows)
    const [faults, scored] = [0, 1].map((has) => rows.filter(({ responses }) => Math.sign(responses.length) === has))
    expect(faults).toHaveLength(5)
    const scores = (some) => some.map(({ score }) => score)
    expect(new Set(scores(on("fault1b", scored))).size).toBe(2)
    expect(scores(on("fault1b", faults))).toEqual([near(mean(scores(on("fault1b", scored))))])
    expect(seen.v0.mean).toEqual(near(mean(scores(scored))))
  })

  it("learns the step from the engine, and validates without faults", () => {
    expect(new Set(playedFor(seen.v0.rows).map(({ step }) => step))).toEqual(new Set([41]))
    const held = episodes.filter(({ split, step }) => split === "heldOut" && step === 40)
    const [whole, short] = FILES.heldOut.map((name) => near(mean(rewardsOf(on(name, held)))))
    expect(seen.v0.heldOut).toMatchObject({ "mean@4": whole, "mean@3": short })
  })

  it("refuses another model's tokenizer", () => {
    expect(seen.v0.tokenizer).toMatch(/ServiceError.*the trainer has another/)
  })
})
