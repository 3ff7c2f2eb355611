/**
 * The tool server under load, beside VerlTool's at the URL that is given, or else beside starting Python for each call.
 * Every reply is checked.
 */
import { execFile, execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { parseArgs, promisify } from "node:util"
import { Agent, request } from "undici"
import * as z from "zod"
import { attempt } from "../providers/sandboxes/host-paths.ts"
import { median } from "./measuring.ts"
import { type Cells, keep, print, report, table } from "./report.ts"

const { values, positionals } = parseArgs({ allowPositionals: true, options: { seconds: { type: "string" } } })
const SECONDS = Number(values.seconds ?? 60)
const isFullLength = SECONDS === 60
const CLIENTS = 32
const peer = positionals[0]?.replace(/\/?(get_observation\/?)?$/, "")

const Reply = z.object({ observations: z.array(z.unknown()) })
const dispatcher = new Agent({ connections: CLIENTS })

async function act(url: string, id: string, action: string, isLast: boolean): Promise<string> {
  const body = JSON.stringify({ trajectory_ids: [id], actions: [action], is_last_step: [isLast] })
  const headers = { "content-type": "application/json" }
  const response = await request(url, { method: "POST", headers, body, dispatcher })
  return JSON.stringify(Reply.parse(await response.body.json()).observations[0])
}

/** Makes calls from all clients while `more` says so. Call `n` is to give `n * 7`. */
async function load(call: (n: number) => Promise<string>, more: (n: number, seconds: number) => boolean) {
  const began = performance.now()
  const seconds = () => (performance.now() - began) / 1000
  const calls: Array<{ readonly millis: number; readonly endedAt: number }> = []
  let next = 0
  async function client() {
    while (more(next, seconds())) {
      const [n, sent] = [next++, performance.now()]
      const reply = await call(n)
      if (!reply.includes(`=${n * 7}=`)) throw new Error(`Call ${n} gave ${reply}`)
      calls.push({ millis: performance.now() - sent, endedAt: seconds() })
    }
  }
  await Promise.all(Array.from({ length: CLIENTS }, client))
  const sorted = calls.map(({ millis }) => millis).sort((a, b) => a - b)
  const lastTenth = calls.filter(({ endedAt }) => endedAt > 0.9 * SECONDS && endedAt <= SECONDS).length
  return {
    rate: calls.length / seconds(),
    lateRate: lastTenth / (0.1 * SECONDS),
    percentiles: [0.5, 0.95, 0.99].map((share) => sorted[Math.floor(share * sorted.length)]?.toFixed(0) ?? ""),
  }
}

/** Of a process and its descendants, with each shared page counted once. */
function megabytes(pid: number): number {
  const read = (file: string) => attempt(() => readFileSync(`/proc/${pid}/${file}`, "utf8")) ?? ""
  const threads = attempt(() => readdirSync(`/proc/${pid}/task`)) ?? []
  const children = threads.flatMap((thread) => read(`task/${thread}/children`).match(/\d+/g) ?? [])
  const own = Number(/^Pss:\s+(\d+)/m.exec(read("smaps_rollup"))?.[1] ?? 0) / 1024
  return children.reduce((sum, child) => sum + megabytes(Number(child)), own)
}

async function withServer<A>(tool: string, work: (url: string, pid: number) => Promise<A>): Promise<A> {
  const entry = join(import.meta.dirname, "../runtimes/cli/tiltyard.ts")
  const flags = ["--tool_type", tool, "--sandbox", "bubblewrap", "--port", "0", "--log_level", "error", "--json"]
  const server = spawn(process.execPath, [entry, "tools", ...flags], { stdio: ["ignore", "pipe", "inherit"] })
  const ended = once(server, "exit")
  try {
    const [line] = await Promise.race([once(server.stdout, "data"), ended])
    return await work(
      z.object({ tool_server_url: z.string() }).parse(JSON.parse(line)).tool_server_url,
      server.pid ?? 0,
    )
  } finally {
    server.kill()
    await ended
  }
}

const snippet = (n: number) => `print(f"={${n} * 7}=")`
const python = (n: number) => `<python>${snippet(n)}</python>`
const sustained = (call: (n: number) => Promise<string>) => load(call, (_, seconds) => seconds < SECONDS)
const eachNew = (url: string) => (n: number) => act(url, crypto.randomUUID(), python(n), true)

function startingPython() {
  const program = execFileSync("python3", ["-c", "import sys; print(sys.executable, end='')"], { encoding: "utf8" })
  return async (n: number) => (await promisify(execFile)(program, ["-c", snippet(n)])).stdout
}

const PERCENTILES = ["p50 ms", "p95 ms", "p99 ms"]

/** The only other server of this protocol is Tiltyard's own, whose metrics have more fields. */
async function isVerlTool(url: string): Promise<boolean> {
  const { body } = await request(`${url}/metrics`, { dispatcher })
  return !(await body.text()).includes("answered_actions")
}

async function compareCalls(): Promise<void> {
  const besideVerlTool = peer !== undefined && (await isVerlTool(peer))
  if (!besideVerlTool) keep("the tool server beside VerlTool's", "no URL of one was given")
  const name = besideVerlTool ? "VerlTool's `tool_server`" : peer ? "The peer" : "Starting Python for each call"
  const theirs = await sustained(peer ? eachNew(`${peer}/get_observation`) : startingPython())
  const ours = await withServer("python_code", (url) => sustained(eachNew(url)))
  const rowOf = (name: string, { rate, percentiles }: typeof ours) => [
    name,
    rate.toFixed(rate < 100 ? 1 : 0),
    (rate / theirs.rate).toFixed(1),
    ...percentiles,
  ]
  const rows = [rowOf(name, theirs), rowOf("Tiltyard", ours)]
  report(isFullLength && besideVerlTool, "tools", table(["`python_code`", "Calls/s", "Ratio", ...PERCENTILES], rows))
  print(
    `In the last tenth of the time they made ${theirs.lateRate.toFixed(1)} and ${ours.lateRate.toFixed(1)} calls a second.`,
  )
}

async function holdTrajectories(): Promise<void> {
  const whole = (value: number) => Math.round(value).toLocaleString("en")
  const rows: Array<Cells> = []
  const idle: Array<number> = []
  for (const [tool, count, action] of [
    ["python_code", 1000, python],
    ["bash_terminal", 1000, (n: number) => `<bash>echo =$((${n} * 7))=</bash>`],
    ["ipython_code", 200, python],
  ] as const) {
    await withServer(tool, async (url, pid) => {
      idle.push(megabytes(pid))
      const call = (n: number) => act(url, `open-${n % count}`, action(n), false)
      const opening = await load(call, (n) => n < count)
      const { rate, percentiles } = await load(call, (n) => n < 3 * count)
      rows.push([tool, ...[count, opening.rate, rate].map(whole), ...percentiles, `${whole(megabytes(pid))} MB`])
    })
  }
  const titles = ["Tool", "Open", "Opened/s", "Then calls/s", ...PERCENTILES, "Memory"]
  report(
    isFullLength,
    "trajectories",
    table(titles, rows),
    `Before the first call, memory is about ${whole(median(idle))} MB.`,
  )
}

await compareCalls()
await holdTrajectories()
await dispatcher.close()
