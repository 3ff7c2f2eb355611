/** What the tests of both clusters share: a count of what runs there, and a run to kill. */
import * as Effect from "effect/Effect"
import { expect } from "vitest"
import { Progress } from "../../../core/progress.ts"
import { runtimes, start } from "../cli.ts"
import { jsonApi } from "../http.ts"
import { descendantsOf, folderWith, processes } from "../machine.ts"
import { inSandboxes, sandboxFlags, withShell } from "../sandboxed.ts"
import { playFile, scripted } from "../scripted.ts"
import { taskFile } from "../serving.ts"
import { itemsOf } from "./kubectl.ts"

export const KIND = process.env.TEST_CLUSTER

export const SLOWLY = { timeout: 90_000, interval: 500 }

/** On a provider of its own, with these settings. Gives the notices too. */
export async function playWith(settings, file, script, options) {
  const notices = []
  const hear = Effect.provideService(Progress, ({ type, message }) => type === "notice" && notices.push(message))
  const playing = playFile({ ...withShell, ...file }, scripted(script), options)
  return { ...(await inSandboxes(KIND, playing, { [KIND]: settings }, hear)), notices }
}

/** The pods and jobs in the namespace, or the processes of ours on these nodes. */
export async function inCluster({ nodes = process.env.TEST_RAY_NODES?.split(",").map(Number) } = {}) {
  if (KIND === "kubernetes") return (await itemsOf("pods,jobs")).map(({ kind, metadata }) => `${kind} ${metadata.name}`)
  const all = processes()
  return nodes
    .flatMap((node) => descendantsOf(node, all))
    .filter(({ command }) => /ray-node\.ts|ray::Keeper|bwrap|tiltyard-janitor|shell-server/.test(command))
    .map(({ pid, command }) => `${pid} ${command.slice(0, 200)}`)
}

/** An `eval` whose two episodes have their environments, and wait for the engine until `finish`. */
export async function heldRun({ settings = {}, runtime = "node", env } = {}) {
  const cwd = folderWith({
    "task.json": taskFile({ evaluators: [{ type: "command", run: ["true"] }] }),
    "settings.json": JSON.stringify({ [KIND]: settings }),
  })
  const goOn = Promise.withResolvers()
  const api = await jsonApi(() => goOn.promise)
  const flags = `--engine openai --engine-url ${api.url} --model m --samples 2 --json --config settings.json`.split(" ")
  const run = start([...runtimes[runtime], "eval", "task.json", ...flags, ...sandboxFlags(KIND)], { cwd, env })
  await expect.poll(() => (api.requests.length === 2 ? "both wait" : run.output.stderr), SLOWLY).toBe("both wait")
  return { ...run, finish: () => goOn.resolve({ choices: [{ message: { content: "done" } }] }) }
}
