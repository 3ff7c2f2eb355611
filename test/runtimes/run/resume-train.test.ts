/** Training that is stopped and resumed, with real workers on a tiny model of random weights. */
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { beforeAll, expect, it, vi } from "vitest"
import { killedOften, onceSaid, readLog, runtimes, start, summaryOf, tiltyard } from "../../support/cli.ts"
import { descendantsOf, folderWith, needs, stillRunning } from "../../support/machine.ts"
import { askPython } from "../../support/python.ts"
import { byteTokenizer } from "../../support/scripted.ts"

vi.setConfig({ testTimeout: 600_000 })
// A model this small gains nothing from threads, and runs side by side would fight for the cores.
vi.stubEnv("OMP_NUM_THREADS", "1")

const TINY = `
import torch
from transformers import LlamaConfig, LlamaForCausalLM
torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
LlamaForCausalLM(LlamaConfig(vocab_size=258, initializer_range=0.2, **sizes)).save_pretrained(given)
result = None`

let model = ""
beforeAll(async () => {
  model = mkdtempSync(join(tmpdir(), "yard-tiny-"))
  await askPython(TINY, model)
  writeFileSync(join(model, "tokenizer.json"), JSON.stringify(byteTokenizer.tokenizer))
  writeFileSync(join(model, "tokenizer_config.json"), JSON.stringify(byteTokenizer.config))
  return () => rmSync(model, { recursive: true })
}, 300_000)

const TASK = `export default {
  dataset: [1, 2, 3, 4, 5].map((n) => ({ n, data_source: "source " + n })),
  heldOut: 0.4,
  instruction: "Row {{n}}.",
  evaluators: [async ({ answer }) => (await new Promise((go) => setTimeout(go, 150)), /[a-z]/.test(answer))],
}`
const STEPS = 12
const all = Array.from({ length: STEPS }, (_, at) => at + 1)

function project(settings = {}) {
  const shared = { model, steps: STEPS, groups: 2, groupSize: 4, learningRate: 3e-3, sampling: { maxTokens: 6 } }
  const cwd = folderWith({
    "task.mjs": TASK,
    "settings.json": JSON.stringify({ ...shared, sandbox: "process", ...settings }),
  })
  return {
    cwd,
    run: join(cwd, "run"),
    args: (out = "run") => ["train", "task.mjs", "--config", "settings.json", "--out", out],
  }
}

const seen = (pattern) => onceSaid(pattern, 300_000)
const stepsIn = (run) => readLog(run, "steps").map(({ step }) => step)

it("killed again and again, ends with the episodes and the weights of a run that never was", async () => {
  const { cwd, run, args } = project({
    kl: 0.01,
    algorithm: "dapo",
    overlongPenalty: 0,
    checkpointEvery: 2,
    environments: 1,
  })
  const moments = [/step 1\/12:/, /step 5\/12:/, /step 12\/12:/].map(seen)
  const [killed, plain] = await Promise.all([
    killedOften(args(), moments, { cwd }),
    summaryOf(tiltyard([...args("plain"), "--json"], { cwd })),
  ])
  const sampled = ({ run }) =>
    readLog(run, "episodes")
      .map(({ id, sequences }) => JSON.stringify([id, sequences]))
      .sort()
  const weights = ({ model }) => readFileSync(join(model, "model.safetensors")).toString("base64")
  expect(stepsIn(run)).toEqual(all)
  expect(killed).toMatchObject({ updates: STEPS, heldOut: plain.heldOut, episodes: plain.episodes })
  for (const { sources } of killed.heldOut) expect(sources).toHaveLength(2)
  expect(sampled(killed)).toEqual(sampled(plain))
  expect(weights(killed) === weights(plain)).toBe(true)
  expect(readdirSync(join(run, "checkpoints")).sort()).toEqual(["step-10", "step-12"])
})

it("under async, outlasts a dead replica, saves on Slurm's SIGTERM, and stays within the bound after it", async () => {
  const { cwd, run, args } = project({
    placement: "async",
    engineDevices: ["cpu", "cpu"],
    checkpointEvery: 100,
    steps: 500,
  })
  const { pid, output, done } = start([...runtimes.node, ...args()], { cwd })
  await seen(/step 2\/500:/)(output)
  const workers = descendantsOf(pid).filter(({ command }) => command.includes("tiltyard.local"))
  expect(workers).toHaveLength(3)
  process.kill(workers.at(-1).pid, "SIGKILL")
  await seen(/step 6\/500:/)(output)
  for (const each of [...stillRunning(workers), { pid }]) process.kill(each.pid, "SIGTERM")
  const { stderr } = await done
  expect(stderr).toMatch(/replica . on cpu failed/)
  const saved = Number(/To go on from step (\d+)/.exec(stderr)?.[1])
  expect(stillRunning(workers)).toEqual([])

  const steps = Math.max(STEPS, saved + 3)
  const summary = await summaryOf(tiltyard([...args(), "--steps", `${steps}`, "--resume", "--json"], { cwd }))
  expect(summary).toMatchObject({ episodes: steps * 8 + 4, faults: { engine: 0 }, retried: { engine: 0 } })
  expect(stepsIn(run)).toEqual(Array.from({ length: steps }, (_, at) => at + 1))
  const behind = readLog(run, "episodes")
    .filter(({ split }) => split === "train")
    .map(({ step, sequences: [{ versions }] }) => step - 1 - versions[0])
  expect(new Set(behind)).toEqual(new Set([0, 1]))
  // The first step after a resume is fresh, so its gap shows whether the engine has the trainer's weights.
  expect(readLog(run, "steps")[saved].maxLogprobGap).toBeLessThan(1e-3)
})

it("stops cleanly when the disk has no room for a checkpoint, and keeps the one before", async (test) => {
  needs(test, "bubblewrap")
  const { cwd, run, args } = project({ steps: 2, checkpointEvery: 1 })
  const small = ["bwrap", "--dev-bind", "/", "/", "--size", "250000", "--tmpfs", join(cwd, "small")]
  const thenCopy = ["sh", "-c", '"$@"; code=$?; cp -r small/run run; exit $code', "sh"]
  const full = await start([...small, ...thenCopy, ...runtimes.node, ...args("small/run")], { cwd }).done
  expect(full).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/from step 0.*Step 1 cannot be saved.*No space/s),
  })
  expect(readdirSync(join(run, "checkpoints"))).toEqual(["step-0"])
  await summaryOf(tiltyard([...args(), "--resume", "--json"], { cwd }))
  expect(stepsIn(run)).toEqual([1, 2])
})
