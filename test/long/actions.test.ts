/** Training with actions in plain text, on a tiny model that spells its stop string by chance. */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { sum } from "../../core/sum.ts"
import { pythonPackage } from "../../providers/host/python.ts"
import { addressOf, readLog, runtimes, start, summaryOf, tiltyard } from "../support/cli.ts"
import { diceFolder } from "../support/dice.ts"
import { pythonWith } from "../support/overlay.ts"

const FILES = {
  "roll.mjs": `export default {
  name: "roll",
  description: "Rolls.",
  run: () => ({ text: "rolled", reward: 0.5 }),
  syntax: { usage: "Write 21.", stops: ["21"], parse: () => ({}) },
}`,
  "task.mjs": `export default {
  name: "dice",
  dataset: [{ n: 1 }, { n: 2 }, { n: 3 }],
  instruction: "Go {{n}}.",
  mcpServers: { it: { file: "roll.mjs" } },
  actions: {},
  limits: { turns: 3 },
  evaluators: [({ answer }) => answer.includes("1")],
  solution: [{ action: "21" }, { answer: "1" }],
}`,
}
const SETTINGS = { steps: 2, groups: 3, groupSize: 12, learningRate: 0.01, maskUnfinished: true }
const env = { OMP_NUM_THREADS: "1" }

async function folder(settings, config) {
  const cwd = await diceFolder({ config })
  const all = JSON.stringify({ ...SETTINGS, model: "model", out: "run", sampling: { maxTokens: 8 }, ...settings })
  for (const [name, text] of Object.entries({ ...FILES, "settings.json": all })) writeFileSync(join(cwd, name), text)
  return cwd
}

/** Gives those that are trained on. */
function expectActions(cwd) {
  const episodes = readLog(join(cwd, "run"), "episodes")
  const said = ({ messages }) => messages.filter(({ role }) => role === "assistant").map(({ content }) => content)
  expect(episodes.flatMap(said).filter((text) => text.slice(0, -1).includes("21"))).toEqual([])
  expect(episodes.some(({ reward, stepRewards }) => stepRewards?.length === 1 && reward === 1.5)).toBe(true)
  const finished = episodes.filter(({ stop }) => stop === "answered")
  expect(finished.length).toBeLessThan(episodes.length)
  return finished
}

it.for([
  ["a token tree", { model_type: "llama" }, { warmStart: { steps: 1 } }],
  ["padded batches, and on observations", { model_type: "mistral", sliding_window: 64 }, { trainOnObservations: true }],
])("trains locally with %s", async ([, config, settings]) => {
  const cwd = await folder(settings, config)
  const summary = await summaryOf(tiltyard(["train", "task.mjs", "--config", "settings.json", "--json"], { cwd, env }))
  expect(summary).toMatchObject({ updates: 2, faults: { engine: 0, environment: 0 } })
  const finished = expectActions(cwd)
  for (const { step, maxLogprobGap, meanStaleGap, trainedOn } of readLog(join(cwd, "run"), "steps")) {
    expect([maxLogprobGap < 1e-3, meanStaleGap]).toEqual([true, undefined])
    expect(trainedOn).toBeLessThanOrEqual(finished.filter((each) => each.step === step).length)
  }
})

it("trains with TRL, on the finished episodes' tokens alone", async () => {
  const cwd = await folder({ trainer: "trl", trainerPython: await pythonWith("trl") })
  await summaryOf(tiltyard(["train", "task.mjs", "--config", "settings.json", "--json"], { cwd, env }))
  const finished = expectActions(cwd)
  const state = await import(join(cwd, "run/trainer/checkpoints/checkpoint-2/trainer_state.json"))
  const lengths = state.log_history.flatMap((line) => line["completions/mean_length"] ?? [])
  expect(sum(lengths) * 36).toBeCloseTo(sum(finished.map(({ sequences }) => sum(sequences[0].mask))), 2)
})

it("tells veRL's engines of stop strings where they take them, and masks an unfinished episode", async () => {
  const cwd = await folder({})
  const server = start(
    [...runtimes.node, "serve", "task.mjs", "--model", "model", "--config", "settings.json", "--port", "0", "--json"],
    {
      cwd,
    },
  )
  const served = { TILTYARD_URL: await addressOf(server, 120_000), PYTHONPATH: pythonPackage }
  const script = [await pythonWith("verl"), "-B", join(import.meta.dirname, "actions_verl.py")]
  const noRay = { RAY_ADDRESS: "127.0.0.1:1", RAY_ENABLE_AUTO_CONNECT: "0" }
  const { code, stdout, stderr } = await start(script, { cwd, env: { ...served, ...noRay } }).done
  expect(code, stderr).toBe(0)
  expect(JSON.parse(stdout.trim().split("\n").at(-1))).toEqual([
    [["21"], "211<|im_end|>", 1.5],
    [null, "211<|im_end|>", 1.5],
    [["21"], "", 2],
  ])
})
