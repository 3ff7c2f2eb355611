/** The real `GRPOTrainer` on a tiny model, and what it is launched with. */
import { execFileSync } from "node:child_process"
import { mkdirSync, readdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { sum } from "../../../core/sum.ts"
import { centred } from "../../../core/training/advantages.ts"
import { trl } from "../../../providers/trainers/trl.ts"
import { readLog, summaryOf, tiltyard } from "../../support/cli.ts"
import { diceFolder } from "../../support/dice.ts"
import { launchOf } from "../../support/launching.ts"
import { pythonWith } from "../../support/overlay.ts"
import { quickToStart } from "../../support/python.ts"

const INSPECT = `
import json, sys, pandas, torch
from transformers import AutoModelForCausalLM
before, after = (AutoModelForCausalLM.from_pretrained(folder) for folder in ("model", "run/trainer/model"))
gaps = []
for each in json.load(sys.stdin):
    logits = before(torch.tensor([each["promptIds"] + each["responseIds"]])).logits[0, len(each["promptIds"]) - 1 : -1]
    own = (logits / 0.8).log_softmax(-1)[range(len(logits)), each["responseIds"]].tolist()
    gaps += [abs(a - b) for a, b in zip(own, each["logprobs"]) if b is not None]
old = before.state_dict()
print(json.dumps({
    "gap": max(gaps),
    "changed": [name for name, weight in after.state_dict().items() if not torch.equal(weight, old[name])],
    "advantages": pandas.read_parquet("run/trainer/checkpoints/completions/completions_00001.parquet").advantage.tolist(),
    "history": json.load(open("run/trainer/checkpoints/checkpoint-3/trainer_state.json"))["log_history"],
}))`

const mean = (values) => sum(values) / values.length
const sorted = (values) => values.toSorted((a, b) => a - b)

it("takes two steps in which faults move no mean, and then resumes", { timeout: 900_000 }, async () => {
  const terms = [{ type: "curiosity", amount: 0.5, below: 1 }]
  const [cwd, python] = [await diceFolder({ terms }), await pythonWith("trl")]
  const settings = { groups: 4, groupSize: 6, topLayers: 1, learningRate: 0.01, algorithm: "dr_grpo", samples: 2 }
  writeFileSync(
    join(cwd, "settings.json"),
    JSON.stringify({ ...settings, sampling: { temperature: 0.8, maxTokens: 4 } }),
  )
  const train = (...flags) => {
    const ours = ["--model", "model", "--config", "settings.json", "--out", "run", "--json", ...flags]
    const words = ["train", "task.mjs", "--trainer", "trl", "--trainer-python", python, ...ours]
    return summaryOf(
      tiltyard([...words, "--", "--log_completions"], { cwd, env: { ...quickToStart(), OMP_NUM_THREADS: "1" } }),
    )
  }
  const run = join(cwd, "run")
  const first = await train("--steps", "2")
  expect(first.heldOut.map(({ step }) => step)).toEqual([0, 2])
  const earlier = readLog(run, "episodes")

  // As a kill leaves one.
  mkdirSync(join(run, "trainer/checkpoints/checkpoint-7"))
  expect((await train("--steps", "3", "--resume")).heldOut.map(({ step }) => step)).toEqual([0, 2, 3])
  const episodes = readLog(run, "episodes")
  expect(episodes.slice(0, earlier.length)).toEqual(earlier)
  expect(readdirSync(join(run, "trainer/checkpoints"))).toContain("checkpoint-3")

  const ofStep = (step) => episodes.filter((each) => each.step === step && each.split === "train")
  const scored = (some) => some.filter(({ reward }) => reward !== null)
  const sequences = scored(ofStep(1)).flatMap((each) => each.sequences)
  const options = { cwd, env: quickToStart(), input: JSON.stringify(sequences), encoding: "utf8", stdio: "pipe" }
  const seen = JSON.parse(execFileSync(python, ["-c", INSPECT], options))
  expect(sequences.some(({ mask }) => mask.includes(0))).toBe(true)
  expect(seen.gap).toBeLessThan(1e-4)
  expect(seen.changed).toHaveLength(7)
  expect(seen.changed.every((name) => name.startsWith("model.layers.1."))).toBe(true)

  const faults = ofStep(1).filter(({ fault }) => fault)
  expect(faults.length).toBeGreaterThan(0)
  const groups = [...Map.groupBy(scored(ofStep(1)), ({ group }) => group).values()]
  expect(groups.flat().some(({ reward, correctness }) => reward > correctness)).toBe(true)
  const advantages = [...faults.map(() => 0), ...groups.flatMap((group) => centred(group.map(({ reward }) => reward)))]
  expect(sorted(seen.advantages)).toEqual(sorted(advantages).map((each) => expect.closeTo(each, 5)))

  const logged = seen.history.filter((line) => "reward" in line)
  expect(logged.map(({ step }) => step)).toEqual([1, 2, 3])
  for (const { step, reward, "completions/mean_length": length } of logged) {
    expect(ofStep(step)).toHaveLength(24)
    expect(reward).toBeCloseTo(mean(scored(ofStep(step)).map((each) => each.reward)), 5)
    expect(length * 24).toBeCloseTo(sum(scored(ofStep(step)).map(({ sequences }) => sum(sequences[0].mask))), 3)
    for (const group of Map.groupBy(ofStep(step), ({ group }) => group).values()) expect(group).toHaveLength(6)
  }
  expect(seen.history.find((line) => "held_out/reward" in line)["held_out/reward"]).toBeCloseTo(first.heldOut[0].mean)
})

describe("its launch", () => {
  const configOf = ({ files }) => JSON.parse(files["config.json"])

  it("makes a step of miniBatches optimiser steps, shared among the processes", async () => {
    const launch = await launchOf(trl, { algorithm: "dapo", steps: 5 }, ["--num_processes=2", "--beta", "0.1"])
    expect(configOf(launch)).toMatchObject({ max_steps: 10, gradient_accumulation_steps: 4, epsilon_high: 0.28 })
    expect(launch.words.join(" ")).toMatch(/^-m accelerate\S+ --num_processes 2 -m \S+ --config \S+ --beta 0.1$/)
    expect(launch.caveats.join()).toMatch(/refills is ignored/)
  })

  it("keeps the order of rows when a run is made longer", async () => {
    const rows = async (steps) => JSON.parse((await launchOf(trl, { steps })).files["tasks.json"]).training
    expect((await rows(3)).slice(0, 16)).toEqual(await rows(2))
  })

  it("takes vLLM as its engine, and no other server", async () => {
    const launch = await launchOf(trl, { engine: "vllm", placement: "async" })
    expect(configOf(launch)).toMatchObject({ use_vllm: true, vllm_mode: "server" })
    await expect(launchOf(trl, { engine: "sglang" })).rejects.toThrow(/not with sglang/)
  })

  it.each([
    [["--per_device_train_batch_size", "5"], /cannot split a step's 64 episodes/],
    [["--num_processes", "many"], /cannot split/],
    [["--config_file", "zero3.yaml"], /Give --num_processes/],
    [["--config", "own.yaml"], /one --config/],
  ])("refuses %j", (overrides, why) => expect(launchOf(trl, {}, overrides)).rejects.toThrow(why))
})
