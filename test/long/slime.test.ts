/** The real slime. SLIME_PYTHON names a Python in which its checkout is installed, beside slime/requirements.txt. */
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { copyFileSync, readFileSync, symlinkSync } from "node:fs"
import { delimiter, join } from "node:path"
import { beforeEach, expect, it, onTestFinished } from "vitest"
import { pythonPackage } from "../../providers/host/python.ts"
import { slime } from "../../providers/trainers/slime.ts"
import { readLog, start, summaryOf, tiltyard } from "../support/cli.ts"
import { diceFolder } from "../support/dice.ts"
import { launchOf } from "../support/launching.ts"
import { folderWith, needs, root } from "../support/machine.ts"
import { SMOL } from "../support/python.ts"
import { serving } from "../support/serving.ts"

const python = process.env.SLIME_PYTHON
const [own, shared] = [join(import.meta.dirname, "slime"), join(root, "test/providers/python")]
const env = { PYTHONPATH: [pythonPackage, own, shared].join(delimiter), PYTHONDONTWRITEBYTECODE: "1" }

const ask = (code, ...words) =>
  execFileSync(python, ["-c", code, ...words], { env: { ...process.env, ...env }, encoding: "utf8" })
    .trim()
    .split("\n")
    .at(-1)

const checkout = () => ask("import pathlib, slime; print(pathlib.Path(slime.__file__).parents[1])")

async function passes(test, paths, variables = {}) {
  const words = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", ...paths]
  const { code, stdout } = await start(words, { env: { ...env, ...variables }, cwd: checkout() }).done
  expect(code, stdout).toBe(0)
  await test.annotate(stdout.trim().split("\n").at(-1))
}

beforeEach((test) => needs(test, "slime"))

it("passes slime's plugin contract tests", async (test) => {
  // They have no router, and their one sample has the prompt "prompt".
  const model = join(await diceFolder(), "model")
  const run = folderWith()
  const flags = ["--engine", "local", "--model", model, "--out", run]
  const { url } = await serving({ name: "prompt", mcpServers: {} }, flags)
  await passes(test, ["tests/plugin_contracts"], {
    TILTYARD_URL: url,
    SLIME_CONTRACT_CUSTOM_GENERATE_FUNCTION_PATH: "tiltyard.adapters.slime.generate",
    SLIME_CONTRACT_CUSTOM_REWARD_POST_PROCESS_PATH: "tiltyard.adapters.slime.post_process_rewards",
  })
  expect(readLog(run, "episodes")).toMatchObject([{ task: "prompt", fault: null }])
})

it("passes the quick tests with no stand-in", (test) => passes(test, [join(shared, "test_slime.py")]))

it("serves slime's generate_rollout", (test) => passes(test, [join(own, "test_rollout.py")]))

const MEGATRON = ["--lr-decay-style", "--weight-decay", "--adam-beta1", "--attention-dropout", "--hidden-dropout"]

it.each([
  { algorithm: "dapo", kl: 0.01, microBatchTokens: 4096 },
  { algorithm: "dr_grpo", placement: "async", maxStaleness: 2, importanceSampling: "off" },
])("gives slime's parser only flags that it or Megatron has, with %j", async (settings) => {
  const { words } = await launchOf(slime, settings, [], { model: root, resumes: true })
  const left = ask("import sys, without_gpus; print(*without_gpus.parse(sys.argv[1:])[1])", ...words.slice(3))
  expect(left.split(" ")).toEqual(["--override-opt_param-scheduler", ...MEGATRON])
})

it("reaches the workers of a running Ray cluster, and keeps the token out of its logs", async () => {
  const task = ask("import json, slime_world; print(json.dumps(slime_world.TASK))")
  const cwd = folderWith({ "task.mjs": JSON.parse(task).replace("instruction:", "heldOut: 0.25, instruction:") })
  const [stand, logs] = [folderWith(), folderWith()]
  symlinkSync(join(checkout(), "slime"), join(stand, "slime"))
  copyFileSync(join(own, "train.py"), join(stand, "train.py"))
  const local = {
    RAY_AUTH_MODE: "token",
    RAY_AUTH_TOKEN: crypto.randomUUID(),
    RAY_USAGE_STATS_ENABLED: "0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0",
  }
  const node = spawn(python, [join(root, "test/providers/trainers/verl/node.py"), logs], {
    env: { ...process.env, ...local },
    stdio: ["pipe", "pipe", "inherit"],
  })
  onTestFinished(() => once(node.stdin.end() && node, "close"))
  const [address] = await once(node.stdout.setEncoding("utf8"), "data")

  const token = "a-token-that-no-log-may-hold"
  const variables = {
    RAY_ADDRESS: address.trim(),
    TILTYARD_TOKEN: token,
    PYTHONPATH: [stand, own, shared].join(delimiter),
  }
  const model = ask(`import huggingface_hub as hub; print(hub.snapshot_download("${SMOL}", allow_patterns="*.json"))`)
  const words = [
    "train",
    "task.mjs",
    "--trainer",
    "slime",
    "--trainer-python",
    python,
    "--model",
    model,
    "--out",
    "run",
  ]
  const sizes = ["--steps", "2", "--groups", "2", "--group-size", "2", "--json"]
  const summary = await summaryOf(tiltyard([...words, ...sizes], { cwd, env: { ...env, ...local, ...variables } }))
  expect(summary.heldOut.map(({ step }) => step)).toEqual([0, 2])

  const batches = JSON.parse(readFileSync(join(cwd, "batches.json"), "utf8"))
  const played = readLog(summary.run, "episodes").filter(({ split }) => split === "train")
  expect(batches).toHaveLength(2)
  for (const [index, { tokens }] of batches.entries()) {
    const sequences = played.filter(({ step }) => step === index + 1).flatMap(({ sequences }) => sequences)
    expect(tokens).toHaveLength(4)
    expect(tokens.toSorted()).toEqual(sequences.map((each) => [...each.promptIds, ...each.responseIds]).toSorted())
  }
  expect(await start(["grep", "-rlF", "-D", "skip", token, logs, summary.run]).done).toMatchObject({ code: 1 })
})
