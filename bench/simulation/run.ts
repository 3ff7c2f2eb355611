/** Writes a run as `train` or `eval` would have, of a simulated policy that gets better. A seed decides all of it. */
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import type { Trace } from "../../core/episode/episode.ts"
import { deriveSeed } from "../../core/random.ts"
import type { Usage } from "../../core/rollout/usage.ts"
import { FORMAT_VERSION, type Manifest } from "../../core/run/record.ts"
import type { Logs } from "../../core/run/run-store.ts"
import { sampledIn } from "../../core/run/sampled.ts"
import { Settings } from "../../core/run/settings.ts"
import type { StoredEpisode } from "../../core/run/stored-episode.ts"
import { count, countRetry, noCounts, Scores } from "../../core/run/summary.ts"
import { sum } from "../../core/sum.ts"
import type { Split } from "../../core/task/task.ts"
import { refundEpisode } from "./refunds.ts"
import { Words } from "./words.ts"

export interface SimulatedRun {
  /** Those that are trained on. Held-out ones come on top. */
  readonly episodes?: number
  readonly steps?: number
  readonly seed?: number
  readonly command?: "train" | "eval"
  /** Episodes in each held-out measurement, of which there is one every fifth of the run. */
  readonly heldOut?: number
  /** How fast the policy learns, against 1. */
  readonly pace?: number
  /** Without, there is no `summary.json`. */
  readonly finished?: boolean
}

const GROUP_SIZE = 8
const ROWS = 5000
const BEGAN = Date.UTC(2026, 0, 5, 9)

type Played = StoredEpisode & { readonly trace: Trace }

const endOf = ({ trace }: Played) => trace.began + Math.max(...trace.spans.map(([, , to]) => to))
const tokensOf = (episodes: ReadonlyArray<Played>) => sampledIn(episodes.flatMap((each) => each.sequences)).tokens

function usageOf(episodes: ReadonlyArray<Played>, seconds: number, limitedBy: Usage["limitedBy"]): Usage {
  const spans = episodes.flatMap(({ trace }) => trace.spans)
  const total = (place: string) => sum(spans.map(([at, from, to]) => (at === place ? (to - from) / 1000 : 0)))
  const mean = (place: string) => total(place) / episodes.length
  const requests = total("engine") / seconds
  return {
    seconds,
    engine: { busy: 0.85 * (1 - Math.exp(-requests / 3)), requests, tokensPerSecond: tokensOf(episodes) / seconds },
    stageSeconds: {
      queued: 0,
      acquire: mean("acquire"),
      engine: mean("engine"),
      tools: mean("tools"),
      evaluate: mean("evaluate"),
    },
    limitedBy,
  }
}

export function writeSimulatedRun(folder: string, options: SimulatedRun = {}): void {
  const { episodes = 1280, seed = 0, command = "train", heldOut = 32, pace = 1, finished = true } = options
  const steps = command === "eval" ? 1 : (options.steps ?? 20)
  const write = (name: string, value: unknown) => writeFileSync(join(folder, name), JSON.stringify(value, null, 2))
  const append = <Log extends keyof Logs>(log: Log, line: Logs[Log]) =>
    appendFileSync(join(folder, `${log}.jsonl`), `${JSON.stringify(line)}\n`)
  const groups = Math.ceil(episodes / steps / GROUP_SIZE)
  const settings = Settings.parse({ model: "simulated/refunds-1b", placement: "async", steps, groups, seed })
  const isolation = { sandbox: "bubblewrap", confined: true, sharedServers: [] }
  const startedAt = new Date(BEGAN).toISOString()
  const manifest: Manifest = {
    formatVersion: FORMAT_VERSION,
    command,
    startedAt,
    tasks: "refunds",
    settings,
    isolation,
  }
  mkdirSync(join(folder, "model"), { recursive: true })
  write("run.json", manifest)

  const words = new Words()
  let [now, counts] = [BEGAN + 4000, noCounts]

  /** Plays them through 32 environments. */
  function play(step: number, split: Split, size: number, samples: number) {
    const free = Array.from({ length: 32 }, (_, at) => now + at * 15)
    const skill = 1 - 0.8 * Math.exp((-2.5 * pace * step) / steps)
    const played = Array.from({ length: size }, (_, at): Played => {
      const place = Math.floor(at / samples)
      const row = split === "heldOut" ? ROWS + place : ((step * groups + place) * 37 + seed) % Math.max(ROWS, groups)
      const [task, group] = [`refunds/${row}`, `${step}:refunds/${row}`]
      const id = `${group}:${at % samples}`
      const slot = free.indexOf(Math.min(...free))
      const version = split === "heldOut" ? step : Math.max(0, step - 1 - Number(step % 4 > 0 && at < size / 3))
      const draw = { row, skill, version, began: free[slot] ?? now, seed: deriveSeed(seed, id) }
      const episode = { id, task, group, step, split, ...refundEpisode(draw, words) }
      free[slot] = endOf(episode) + 5
      return episode
    }).sort((a, b) => endOf(a) - endOf(b))
    const scores = new Scores()
    for (const episode of played) {
      if (episode.fault) {
        append("retries", { id: episode.id, step, ...episode.fault })
        counts = countRetry(counts, episode.fault.by)
      }
      append("episodes", episode)
      counts = count(counts, episode)
      scores.add(episode)
    }
    const seconds = (Math.max(...free) - now) / 1000
    now = Math.max(...free)
    const tasks = [...new Set(played.map(({ task }) => task))]
    return { played, seconds, tasks, score: scores.of(tasks.map((id) => ({ id, row: {} }))) }
  }

  function evaluate() {
    const { played, seconds, tasks, score } = play(0, "train", episodes, GROUP_SIZE)
    return { tasks: tasks.length, ...score, splits: { train: score }, usage: usageOf(played, seconds, "engine") }
  }

  function train() {
    const scores: Array<Logs["held-out"]> = []
    for (let step = 0; step <= steps; step++) {
      const size = Math.floor((episodes * step) / steps) - Math.floor((episodes * (step - 1)) / steps)
      if (step > 0 && size > 0) learn(step, size)
      if (heldOut === 0 || (step % Math.ceil(steps / 5) > 0 && step < steps)) continue
      const { score } = play(step, "heldOut", heldOut, 1)
      if (!score) continue
      scores.push({ step, ...score })
      append("held-out", { step, ...score })
    }
    return { model: join(folder, "model"), steps, updates: steps, seconds: (now - BEGAN) / 1000, heldOut: scores }
  }

  function learn(step: number, size: number): void {
    const { played, seconds } = play(step, "train", size, GROUP_SIZE)
    const scored = played.filter(({ reward }) => reward !== null)
    const updateSeconds = seconds * (step % 7 === 0 ? 0.6 : 0.15)
    now += Math.round(updateSeconds * 1000)
    append("steps", {
      step,
      reward: scored.length > 0 ? sum(scored.map(({ reward }) => reward ?? 0)) / scored.length : null,
      faults: played.length - scored.length,
      refilled: 0,
      trainedOn: scored.length,
      sampledTokens: tokensOf(scored),
      staleness: Number(step > 1 && step % 4 > 0),
      heldOutSeconds: 0,
      rolloutSeconds: seconds,
      updateSeconds,
      ...usageOf(played, seconds + updateSeconds, step % 7 === 0 ? "trainer" : step % 3 === 0 ? "tools" : "engine"),
    })
  }

  const summary = command === "eval" ? evaluate() : train()
  write("model/tokenizer.json", words.tokenizer())
  if (finished) write("summary.json", { run: folder, ...summary, ...counts })
}
