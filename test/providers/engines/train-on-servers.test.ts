/** `tiltyard train` with the real local trainer, and fake servers that load what it publishes and sample from it. */
import { spawn } from "node:child_process"
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { createInterface } from "node:readline"
import { beforeAll, expect, it, vi } from "vitest"
import { enginePython } from "../../../providers/host/python.ts"
import { killedOften, readLog, tiltyard } from "../../support/cli.ts"
import { ADMIN_KEY, fakeSglang } from "../../support/engines/sglang.ts"
import { fakeVllm } from "../../support/engines/vllm.ts"
import { folderWith, onPlatform, root } from "../../support/machine.ts"
import { quickToStart } from "../../support/python.ts"
import { byteTokenizer } from "../../support/scripted.ts"

vi.setConfig({ testTimeout: 600_000 })
vi.stubEnv("OMP_NUM_THREADS", "1")
vi.stubEnv("SGLANG_ADMIN_API_KEY", ADMIN_KEY)

let [model, policy] = []
beforeAll(async () => {
  model = mkdtempSync(join(tmpdir(), "yard-tiny-"))
  const script = join(root, "test/support/engines/served_model.py")
  const child = spawn(await onPlatform(enginePython), [script], {
    env: quickToStart(),
    stdio: ["pipe", "pipe", "ignore"],
  })
  const waiting = []
  createInterface(child.stdout).on("line", (line) => waiting.shift()(JSON.parse(line)))
  async function ask(...request) {
    child.stdin.write(`${JSON.stringify(request)}\n`)
    const { result, error } = await new Promise((answer) => waiting.push(answer))
    if (error) throw new Error(error)
    return result
  }
  policy = {
    load: (folder, base) => ask("load", folder, base),
    next: (ids, weights, { temperature, seed }) => ask("next", ids, weights, temperature, seed),
    score: (...given) => ask("score", ...given),
    decode: (ids) => new TextDecoder().decode(Uint8Array.from(ids)),
  }
  await ask("make", model)
  writeFileSync(join(model, "tokenizer.json"), JSON.stringify(byteTokenizer.tokenizer))
  writeFileSync(join(model, "tokenizer_config.json"), JSON.stringify(byteTokenizer.config))
  return () => {
    child.kill()
    rmSync(model, { recursive: true })
  }
}, 300_000)

const TASK = `export default {
  dataset: [1, 2, 3, 4, 5].map((n) => ({ n })),
  heldOut: 0.4,
  instruction: "Row {{n}}.",
  evaluators: [({ answer }) => /[a-z]/.test(answer)],
  solution: [{ answer: "ok" }],
}`
const STEPS = 6

function project(engine, servers, settings) {
  const shared = { steps: STEPS, groups: 2, groupSize: 4, learningRate: 3e-3, sampling: { maxTokens: 6 } }
  const cwd = folderWith({
    "task.mjs": TASK,
    "settings.json": JSON.stringify({ ...shared, sandbox: "process", checkpointEvery: 1, ...settings }),
  })
  const where = ["--engine", engine, ...servers.flatMap(({ url }) => ["--engine-url", url]), "--model", model]
  return {
    cwd,
    run: join(cwd, "run"),
    args: ["train", "task.mjs", "--config", "settings.json", "--out", "run", ...where],
  }
}

const seen = (pattern) => (output) =>
  vi.waitFor(() => void expect(output.stderr).toMatch(pattern), { timeout: 300_000, interval: 10 })

const warmStart = { steps: 1, batchSize: 2 }
const tempered = { sampling: { maxTokens: 6, temperature: 0.8 } }

it.for([
  ["vllm", "LoRA, async, killed and resumed", { placement: "async", topLayers: 1 }, [/step 3\/6:/]],
  ["vllm", "full weights, colocated, at a temperature", { loraRank: 0, ...tempered }, []],
  ["sglang", "LoRA, colocated, after a warm start", { warmStart, ...tempered }, []],
  ["sglang", "full weights, async, killed and resumed", { loraRank: 0, placement: "async" }, [/step 3\/6:/]],
])("trains on two replicas of %s: %s", async ([engine, , settings, kills]) => {
  const start = () => (engine === "vllm" ? fakeVllm : fakeSglang)({ policy, model, logprobsMode: "processed_logprobs" })
  const servers = [await start(), await start()]
  const { cwd, run, args } = project(engine, servers, settings)
  const summary = await killedOften(args, kills.map(seen), { cwd })
  expect(summary).toMatchObject({ steps: STEPS, faults: { engine: 0 }, retried: { engine: 0 } })
  expect(summary.updates).toBeGreaterThan(STEPS / 2)

  // A step moves the policy by far more than this, so the servers had each step's weights.
  const steps = readLog(run, "steps")
  const gaps = steps.flatMap(({ maxLogprobGap = [] }) => maxLogprobGap)
  expect(gaps.length).toBeGreaterThan(1)
  expect(Math.max(...gaps)).toBeLessThan(1e-3)
  const behind = readLog(run, "episodes")
    .filter(({ split }) => split === "train")
    .map(({ step, sequences: [{ versions }] }) => step - 1 - versions[0])
  expect(new Set(behind)).toEqual(new Set(settings.placement ? [0, 1] : [0]))

  // The last tokens were sampled from the model that the run saved.
  const [{ promptIds, responseIds, logprobs }] = readLog(run, "episodes").findLast(
    ({ split }) => split !== "train",
  ).sequences
  const saved = await policy.load(resolve(cwd, summary.model))
  expect(await policy.score(promptIds, responseIds[0], saved, settings.sampling?.temperature ?? 1)).toBeCloseTo(
    logprobs[0],
    3,
  )

  expect(existsSync(join(run, "published"))).toBe(false)
  for (const { adapters, paused, sent } of servers) {
    expect({ adapters: adapters.size, paused }).toEqual({ adapters: 0, paused: undefined })
    expect(sent(engine === "vllm" ? "completions" : "/generate").length).toBeGreaterThan(2 * STEPS)
  }
})

it("stops at the first update that a server ignores, however small", async () => {
  const server = await fakeVllm({ policy, model, ignoresWeights: true })
  const { cwd, args } = project("vllm", [server], { placement: "async", learningRate: 1e-4 })
  const { code, stderr } = await tiltyard(args, { cwd })
  expect({ code, stderr }).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/did not take version 1.*as it did before/),
  })
})
