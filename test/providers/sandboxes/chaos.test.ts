/** Whatever is killed, every episode comes out once, no fault becomes a reward, and nothing is left. */
import { tmpdir } from "node:os"
import { beforeEach, describe, expect, it } from "vitest"
import { OWNER } from "../../../providers/host/spawn.ts"
import { leftBy, playInChaos } from "../../support/chaos.ts"
import { runtimes, start, summaryOf, tiltyard } from "../../support/cli.ts"
import { jsonApi } from "../../support/http.ts"
import { descendantsOf, folderWith, inSandboxesOf, needs, stillRunning } from "../../support/machine.ts"
import { docker } from "../../support/registry.ts"
import { KINDS, sandboxFlags } from "../../support/sandboxed.ts"
import { taskFile } from "../../support/serving.ts"

it.for([
  ["process", 30, false],
  ["bubblewrap", 30, false],
  ["bubblewrap", 60, true],
  ["docker", 18, false],
  ["apptainer", 18, false],
])(
  "%s keeps its promises over %d episodes of random kills (reused: %s)",
  { timeout: 600_000 },
  async ([kind, count, stateless], test) => {
    needs(test, kind)
    await test.annotate(JSON.stringify(await playInChaos(kind, count, stateless)))
    expect(await leftBy([process.pid], tmpdir())).toEqual([])
    expect(inSandboxesOf(process.pid).filter(({ command }) => /shell-server|^cat$/.test(command))).toEqual([])
  },
)

describe.for(KINDS)("two runs side by side, in %s", { timeout: 180_000 }, (kind) => {
  beforeEach((test) => needs(test, kind))

  it("one dies with its janitor, and `clean` takes what it left and nothing of the other's", async () => {
    const [cwd, TMPDIR] = [
      folderWith({ "task.json": taskFile({ evaluators: [{ type: "command", run: ["true"] }] }) }),
      folderWith(),
    ]
    const goOn = Promise.withResolvers()
    const api = await jsonApi(() => goOn.promise)
    const flags = [
      "--engine",
      "openai",
      "--engine-url",
      api.url,
      "--model",
      "m",
      "--samples",
      "2",
      "--json",
      ...sandboxFlags(kind),
    ]
    const [dead, live] = [0, 1].map(() =>
      start([...runtimes.node, "eval", "task.json", ...flags], { cwd, env: { TMPDIR } }),
    )
    await expect.poll(() => api.requests.length, { timeout: 120_000 }).toBe(4)

    const started = descendantsOf(dead.pid)
    process.kill(started.find(({ command }) => command.includes("tiltyard-janitor")).pid, "SIGKILL")
    process.kill(dead.pid, "SIGKILL")
    await dead.done
    expect(await leftBy([dead.pid], TMPDIR)).not.toEqual([])
    const { removed } = await summaryOf(tiltyard(["clean", "--json"], { env: { TMPDIR } }))
    expect(removed.join()).toContain(`-${dead.pid}-`)
    await expect.poll(async () => [...(await leftBy([dead.pid], TMPDIR)), ...stillRunning(started)]).toEqual([])

    goOn.resolve({ choices: [{ message: { content: "done" } }] })
    expect(await summaryOf(live.done)).toMatchObject({ mean: 1, episodes: 2, retried: { environment: 0 } })
    expect(await leftBy([live.pid], TMPDIR)).toEqual([])
  })
})

it("`clean` removes a dead run's container that never started, and leaves another machine's", async (test) => {
  needs(test, "docker")
  const gone = start(["true"])
  await gone.done
  const [{ Id: Image }] = JSON.parse((await docker("GET /images/json")).text)
  const create = (owner) =>
    docker("POST /containers/create", { json: { Image, Cmd: ["true"], Labels: { "tiltyard.owner": owner } } })
  await create(OWNER.replace(/^\d+/, gone.pid))
  const { Id: other } = JSON.parse((await create(`${gone.pid}@elsewhere`)).text)
  expect((await tiltyard(["clean"])).stdout).toMatch(/Removed the container/)
  expect(await leftBy([gone.pid], tmpdir())).toEqual([`${gone.pid}@elsewhere`])
  await docker(`DELETE /containers/${other}`)
})
