/** Episodes whose sandboxes and idle servers are killed at random from outside, and a search for what is left. */
import { execFileSync } from "node:child_process"
import { readdirSync } from "node:fs"
import * as Effect from "effect/Effect"
import { expect } from "vitest"
import { deriveSeed } from "../../core/random.ts"
import { kill } from "../../providers/host/spawn.ts"
import { FIRST_PROCESS, inSandboxesOf, processes } from "./machine.ts"
import { docker } from "./registry.ts"
import { playIn, sh, shellServerFile } from "./sandboxed.ts"
import { call, observations } from "./scripted.ts"

/** Containers, folders under `temporary`, cgroups and processes of the runs with these process ids. */
export async function leftBy(pids, temporary) {
  const isTheirs = (name) => pids.some((pid) => new RegExp(`tiltyard-\\w+-${pid}-`).test(name))
  const containers = process.env.TEST_DOCKER_PID
    ? JSON.parse((await docker("GET /containers/json", { query: { all: "1" } })).text)
    : []
  return [
    ...containers
      .map(({ Labels }) => Labels["tiltyard.owner"])
      .filter((owner) => pids.includes(Number.parseInt(owner, 10))),
    ...readdirSync(temporary).filter(isTheirs),
    ...execFileSync("sh", ["-c", "find /sys/fs/cgroup -name 'tiltyard-*' -prune 2>/dev/null; true"], {
      encoding: "utf8",
    })
      .split("\n")
      .filter(isTheirs),
    ...processes()
      .map(({ command }) => command)
      .filter(isTheirs),
  ]
}

/**
 * Half the rows are played well and half badly, so a reward that a fault had bent would show either way. A server is
 * killed while its own episode waits for the engine, with no pause for the news to arrive. A sandbox is killed at any time.
 */
export async function playInChaos(kind, count, stateless) {
  const file = {
    dataset: Array.from({ length: count }, (_, n) => ({ n })),
    instruction: "Row {{n}}.",
    mcpServers: { shell: { command: "node", args: [shellServerFile, stateless ? "any" : "row-{{n}}"] } },
    evaluators: [{ type: "command", run: ["grep", "-qx", "{{n}}", "out"] }],
    stateless,
  }
  let [draws, kills] = [0, 0]
  const draw = (sides) => deriveSeed(7, draws++) % sides
  function killOneOf(pattern) {
    const found = inSandboxesOf(process.pid).filter(({ command }) => pattern.test(command))
    if (found.length > 0 && ++kills) kill(found[draw(found.length)].pid)
  }
  function script(turn, text) {
    const n = Number(/Row (\d+)/.exec(text)[1])
    if (!stateless && draw(16) === 0) killOneOf(new RegExp(`^\\S*node \\S*shell-server.mjs row-${n}$`))
    if (draw(16) === 0) setTimeout(killOneOf, draw(200), FIRST_PROCESS).unref()
    return Effect.succeed([sh(`echo ${n % 2 ? n : "wrong"} >> out; wc -l < out`), call("flushed")][turn] ?? "done")
  }
  const { episodes, error } = await playIn(kind, file, script, { environments: 6, pool: { warm: stateless ? 2 : 0 } })

  expect(error).toBeUndefined()
  expect(episodes.map(({ task }) => Number(task.split("/")[1])).sort((a, b) => a - b)).toEqual(
    file.dataset.map(({ n }) => n),
  )
  for (const episode of episodes.filter(({ reward }) => reward !== null)) {
    const due = [episode.task.split("/")[1] % 2, "1\n", "all sent"]
    expect([episode.reward, ...observations(episode)], JSON.stringify(episode.verdicts)).toEqual(due)
  }
  const retried = episodes.flatMap((episode) => episode.retried).length
  const faults = episodes.filter(({ reward }) => reward === null).length
  expect(retried).toBeGreaterThan(0)
  await new Promise((wake) => setTimeout(wake, 200))
  return { episodes: episodes.length, kills, retried, faults }
}
