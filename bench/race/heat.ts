/** One entrant plays one workload, measured from outside. It counts only if the engine saw all the work, and no more. */
import { fork, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import type { Readable } from "node:stream"
import { isDeepStrictEqual } from "node:util"
import { cpuSeconds, watchMemory } from "../processes.ts"
import { rowsOf, SYSTEM, TOOL, type Workload } from "./chain.ts"
import type { Script, Tally } from "./engine.ts"

export interface Course extends Partial<Script> {
  readonly episodes: number
  readonly concurrency: number
  /** Whether each episode has a stdio server. */
  readonly stdio?: boolean
  /** The text that makes a result long. */
  readonly filler?: string
}

export interface Heat extends Tally {
  readonly seconds: number
  readonly cpuSeconds: number
  readonly peakBytes: number
}

/** Its words, given the workload's file. */
export type Entrant = (workload: string) => ReadonlyArray<string>

const SERVER = join(import.meta.dirname, "server.ts")

const linesOf = (input: Readable) => createInterface({ input })[Symbol.asyncIterator]()

export async function startEngine() {
  const engine = fork(join(import.meta.dirname, "engine.ts"), { stdio: ["ignore", "pipe", "inherit", "ipc"] })
  const url: unknown = engine.stdout && (await linesOf(engine.stdout).next()).value
  if (typeof url !== "string") throw new Error("The simulated engine did not start.")
  const ask = async (route: string, body?: Script) =>
    (await fetch(new URL(route, url), body && { method: "POST", body: JSON.stringify(body) })).json()
  return {
    url,
    follow: (script: Script) => ask("/script", script),
    tally: () => ask("/tally") as Promise<Tally>,
    [Symbol.dispose]: () => void engine.kill(),
  }
}

export type Engine = Awaited<ReturnType<typeof startEngine>>

export async function runHeat(engine: Engine, entrant: Entrant, course: Course): Promise<Heat> {
  const { episodes, concurrency, stdio = false, filler = TOOL.filler, turns = 5, delayMillis = 0, gather = 0 } = course
  const folder = mkdtempSync(join(tmpdir(), "race-"))
  const file = join(folder, "workload.json")
  const workload: Workload = {
    url: engine.url,
    model: "simulated",
    system: SYSTEM,
    rows: rowsOf(episodes, turns),
    concurrency,
    tool: { ...TOOL, filler },
    server: stdio ? [process.execPath, SERVER] : null,
    out: join(folder, "out"),
  }
  writeFileSync(file, JSON.stringify(workload))
  await engine.follow({ turns, delayMillis: 0, gather: 0 })

  const [program = "", ...args] = entrant(file)
  const child = spawn(program, args, { cwd: folder, env: { ...process.env, PYTHONDONTWRITEBYTECODE: undefined } })
  const [closed, lines, { pid = 0 }] = [once(child, "close"), linesOf(child.stdout), child]
  const peakBytes = watchMemory(pid, SERVER)
  let errors = ""
  child.stderr.on("data", (chunk) => (errors = (errors + chunk).slice(-4000)))
  async function says(word: string): Promise<string> {
    for (let line = await lines.next(); !line.done; line = await lines.next())
      if (line.value.split(" ")[0] === word) return line.value.slice(word.length)
    throw new Error(`${args.join(" ")} ended before it said "${word}":\n${errors}`)
  }

  try {
    await says("warm")
    await Promise.all([engine.follow({ turns, delayMillis, gather }), engine.tally()])
    child.stdin.write("\n")
    await says("go")
    const [began, cpuBefore] = [performance.now(), cpuSeconds(pid)]
    const played: unknown = JSON.parse(await says("done"))
    const used = { seconds: (performance.now() - began) / 1000, cpuSeconds: cpuSeconds(pid) - cpuBefore }
    const tally = await engine.tally()
    const done = { ...Object(played), turns: tally.turns, answers: tally.answers, servers: tally.servers }
    const due = {
      episodes,
      rewards: episodes,
      turns: episodes * turns,
      answers: episodes,
      servers: stdio ? episodes : 0,
    }
    if (!isDeepStrictEqual(done, due) || tally.mostAtOnce > concurrency) {
      const did = `${JSON.stringify(done)}, with ${tally.mostAtOnce} at once`
      throw new Error(`${args.join(" ")} did other work than was set: ${did}, for ${JSON.stringify(due)}.\n${errors}`)
    }
    return { ...tally, ...used, peakBytes: peakBytes() }
  } finally {
    peakBytes()
    child.stdin.end()
    await closed
    rmSync(folder, { recursive: true, force: true })
  }
}
