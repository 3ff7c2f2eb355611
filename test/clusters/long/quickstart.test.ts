/** The quickstart trains, with the real model and server, while the cluster fails under it. */
import { once } from "node:events"
import { existsSync, readFileSync } from "node:fs"
import { connect, createServer } from "node:net"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { expect, it, onTestFinished } from "vitest"
import { kill } from "../../../providers/host/spawn.ts"
import { jsonLines, readLog, runtimes, start, summaryOf, tiltyard } from "../../support/cli.ts"
import { ADDRESS, itemsOf, kubectl } from "../../support/clusters/kubectl.ts"
import { cutLink, mendLink } from "../../support/clusters/ray.ts"
import { inCluster, KIND, SLOWLY } from "../../support/clusters/watching.ts"
import { descendantsOf, folderWith, root } from "../../support/machine.ts"
import { sandboxFlags } from "../../support/sandboxed.ts"
import { observations } from "../../support/scripted.ts"

const [STEPS, GROUPS, SIZE] = [5, 2, 8]
const OUTAGE_MILLIS = 45_000
const PATIENTLY = { timeout: 1_800_000, interval: 200 }

/** The way to the API server, which can be made to drop everything. */
async function relay(folder) {
  const sockets = new Set()
  let isCut = false
  const server = createServer((inner) => {
    const pair = [inner, ...(isCut ? [] : [connect(443, ADDRESS)])]
    for (const socket of pair) sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)))
    if (!isCut) inner.pipe(pair[1]).pipe(inner)
  })
  await once(server.listen(0, ADDRESS), "listening")
  onTestFinished(() => void server.close())
  const config = readFileSync(process.env.KUBECONFIG, "utf8").replace(ADDRESS, `${ADDRESS}:${server.address().port}`)
  async function cut() {
    isCut = true
    for (const socket of sockets) socket.unpipe().pause()
    await setTimeout(OUTAGE_MILLIS)
    isCut = false
    for (const socket of sockets) socket.destroy()
  }
  return { env: { KUBECONFIG: join(folderWith({ config }, folder), "config") }, cut }
}

const harmsOf = {
  async kubernetes(folder) {
    const { env, cut } = await relay(folder)
    async function deletePods() {
      const running = (await itemsOf("pods")).filter(({ status }) => status.phase === "Running").slice(0, 3)
      await kubectl(["delete", "pods", "--wait=false", ...running.map(({ metadata }) => metadata.name)])
    }
    return { env, harms: [deletePods, cut] }
  },
  ray() {
    const [first] = process.env.TEST_RAY_NODES.split(",").map(Number)
    const killNode = () => kill(descendantsOf(first)[0].pid)
    async function cut() {
      cutLink(2)
      await setTimeout(OUTAGE_MILLIS)
      mendLink(2)
    }
    return { harms: [killNode, cut] }
  },
}

/** Worked out from the moves that the server reported, with no sandbox. */
function deserved(episode, { from, file, to, other }) {
  let files = [`${from}/${file}`, other]
  for (const text of observations(episode)) {
    const [, source, destination] = /^Successfully moved (.+) to (.+)$/.exec(text) ?? []
    const [a, b] = [source, destination].map((path = "?") => join("/", path).replace(/^\/(task\/)?|\/$/g, ""))
    files = files.map((path) => (`${path}/`.startsWith(`${a}/`) ? b + path.slice(a.length) : path))
  }
  return Number(files.includes(`${to}/${file}`) && files.includes(other))
}

it("has every episode once, no fault as a reward, and nothing left, through losses and kill -9", async (test) => {
  const cluster = { kubernetes: { orphanSeconds: 90, requests: { cpu: "10m" } }, ray: {} }
  const settings = {
    steps: STEPS,
    groups: GROUPS,
    groupSize: SIZE,
    heldOutTasks: 4,
    checkpointEvery: 1,
    environments: 12,
  }
  const folder = folderWith({ "settings.json": JSON.stringify({ ...settings, ...cluster }) })
  const out = join(folder, "run")
  const { env, harms } = await harmsOf[KIND](folder)
  const flags = ["--config", join(folder, "settings.json"), "--out", out, "--resume", "--json", "--port", "9100"]
  const train = () => start([...runtimes.node, "train", ...flags, ...sandboxFlags(KIND)], { env })

  const first = train()
  const steps = () => (existsSync(join(out, "steps.jsonl")) ? readLog(out, "steps").length : 0)
  async function untilPlaying(after) {
    const playing = async () => {
      const metrics = await (await fetch("http://127.0.0.1:9100/metrics")).text()
      return steps() >= after && Number(/place_episodes\{place="run"\} (\d+)/.exec(metrics)?.[1]) >= 8
    }
    const ended = first.done.then(({ stderr }) => Promise.reject(new Error(stderr)))
    ended.catch(() => {})
    await Promise.race([ended, expect.poll(playing, PATIENTLY).toBe(true)])
  }
  for (const [at, harm] of harms.entries()) {
    await untilPlaying(1 + at)
    await harm()
  }
  await untilPlaying(4)
  kill(first.pid)
  await expect.poll(inCluster, { ...SLOWLY, timeout: 180_000 }).toEqual([])

  const summary = await summaryOf(train().done)
  await expect.poll(inCluster, SLOWLY).toEqual([])
  const episodes = jsonLines((await tiltyard(["export", out])).stdout).filter(({ split }) => split === "train")
  expect([episodes.length, new Set(episodes.map(({ id }) => id)).size]).toEqual(Array(2).fill(STEPS * GROUPS * SIZE))
  const rows = jsonLines(readFileSync(join(root, "tasks/recipes/quickstart/rows.jsonl"), "utf8"))
  const scored = episodes.filter(({ reward }) => reward !== null)
  for (const episode of scored) {
    expect(episode.reward, episode.id).toBe(deserved(episode, rows[Number(episode.task.split("/").at(-1))]))
    expect(observations(episode).join()).not.toMatch(/has stopped|ran out of time/)
  }
  expect(new Set(scored.map(({ reward }) => reward))).toEqual(new Set([0, 1]))
  expect(summary.updates).toBeGreaterThan(0)

  const retried = readLog(out, "retries")
  expect(new Set(retried.map(({ step }) => step)).size).toBeGreaterThanOrEqual(harms.length)
  const causes = new Set(retried.map(({ message }) => message.replace(/tiltyard-\S+|\d+/g, "N")))
  const counts = { episodes: episodes.length, scored: scored.length, retried: retried.length, updates: summary.updates }
  await test.annotate(JSON.stringify({ ...counts, causes: [...causes] }))
})
