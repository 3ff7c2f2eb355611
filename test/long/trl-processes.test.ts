/** TRL in two processes, whose groups span both. */
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { sum } from "../../core/sum.ts"
import { pythonPackage } from "../../providers/host/python.ts"
import { addressOf, readLog, runtimes, start, summaryOf, tiltyard } from "../support/cli.ts"
import { diceFolder } from "../support/dice.ts"
import { pythonWith } from "../support/overlay.ts"

const local = { OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: process.platform === "linux" ? "lo" : "lo0" }

const sizesOf = (episodes) => [...Map.groupBy(episodes, ({ group }) => group).values()].map(({ length }) => length)

it("is launched through accelerate, for whole weights of a model that takes no token tree", async () => {
  const cwd = await diceFolder({ config: { model_type: "mistral", sliding_window: 64 } })
  const settings = { steps: 2, groups: 3, groupSize: 4, miniBatches: 2, loraRank: 0, topLayers: 1, device: "cpu" }
  writeFileSync(join(cwd, "settings.json"), JSON.stringify({ ...settings, sampling: { maxTokens: 4 } }))
  // It is what makes accelerate start several processes itself, also on a CPU.
  writeFileSync(join(cwd, "accelerate.yaml"), "distributed_type: MULTI_GPU\nmain_process_ip: 127.0.0.1\n")
  const words = ["train", "task.mjs", "--trainer", "trl", "--trainer-python", await pythonWith("trl"), "--json"]
  const rest = [
    "--model",
    "model",
    "--config",
    "settings.json",
    "--",
    "--num_processes=2",
    "--config_file=accelerate.yaml",
  ]
  const { run, heldOut } = await summaryOf(tiltyard([...words, ...rest], { cwd, env: local }))

  expect(heldOut.map(({ step }) => step)).toEqual([0, 2])
  const trained = readLog(run, "episodes").filter(({ split }) => split === "train")
  for (const step of [1, 2]) expect(sizesOf(trained.filter((each) => each.step === step))).toEqual([4, 4, 4])
})

it("samples from vLLM in shared rounds, with too few environments for all, from a user's own script", async () => {
  // Here a retry is sampled anew, so a fault takes three such answers in a row.
  const cwd = await diceFolder({ broken: "2" })
  writeFileSync(join(cwd, "settings.json"), JSON.stringify({ environments: 5, sampling: { maxTokens: 4 } }))
  const flags = ["--model", "model", "--config", "settings.json", "--port", "0", "--out", "run", "--json"]
  const server = start([...runtimes.node, "serve", "task.mjs", ...flags], { cwd })
  const env = { ...local, TILTYARD_URL: await addressOf(server, 120_000), PYTHONPATH: pythonPackage }
  const launcher = [
    await pythonWith("trl"),
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--master-addr=127.0.0.1",
  ]
  const { code, stderr } = await start([...launcher, join(import.meta.dirname, "trl_own_script.py")], { cwd, env }).done
  expect(code, stderr).toBe(0)

  const { refused, history } = JSON.parse(readFileSync(join(cwd, "result.json"), "utf8"))
  expect(refused).toMatch(/bonus would give faults a reward/)
  const episodes = readLog(join(cwd, "run"), "episodes")
  const trained = episodes.filter(({ split }) => split === "train")
  expect(trained.some(({ fault }) => fault)).toBe(true)
  expect(sizesOf(trained)).toEqual(Array(6).fill(8))
  const logged = history.filter((line) => "reward" in line)
  expect(logged).toHaveLength(2)
  for (const line of logged) {
    const rewards = trained.flatMap(({ step, reward }) => (step === line.step && reward !== null ? [reward + 10] : []))
    expect(line.reward).toBeCloseTo(sum(rewards) / rewards.length, 4)
    expect(line["sampling/sampling_logp_difference/max"]).toBeLessThan(1e-4)
  }
  const heldOut = episodes.filter(({ split }) => split === "heldOut").map(({ step, task }) => `${step} ${task}`)
  expect(new Set(heldOut)).toEqual(new Set(["0 dice/3", "2 dice/3", "2 dice/4", "2 dice/5"]))
})
