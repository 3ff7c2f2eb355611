/**
 * CPU time and peak memory from a file of rows to the first episode of `eval` and of `train`, each case in a process of its
 * own. Words: the most rows (1,000,000), then any of jsonl, parquet, csv and json (all but the last). For Parquet,
 * `PYTHON` (python3) must have pyarrow.
 */
import { execFileSync, spawnSync } from "node:child_process"
import { appendFileSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { epochs } from "../core/random.ts"
import { requestsFor } from "../core/rollout/request.ts"
import { tasksToEvaluate } from "../core/run/evaluate.ts"
import { planTraining } from "../core/training/plan.ts"
import { prepareJob } from "../runtimes/input/prepare-job.ts"
import { platform } from "../runtimes/platform.ts"
import { digestsOf } from "../runtimes/run/digests.ts"
import type { TaskFile } from "../tasks/load.ts"
import { cpuMillis, peakMegabytes, throughShell } from "./measuring.ts"
import { type Cells, keep, report, table } from "./report.ts"

const [MOST, FORMATS] = [1_000_000, ["jsonl", "parquet", "csv"]]
const PYTHON = process.env.PYTHON ?? "python3"
const TITLES = [
  "Format",
  "Rows",
  "Row, characters",
  "File, MB",
  "Load, s",
  "To the first episode, s",
  "Ratio",
  "Peak RSS, MB",
  "Ratio",
  "Kept, MB",
]

const TASK: TaskFile = {
  heldOut: 0.1,
  instruction: "{{question}}",
  mcpServers: { python: { builtin: "python_code" } },
  evaluators: [{ type: "answer", equals: "{{answer}}" }],
  solution: [{ answer: "{{answer}}" }],
}

const TO_PARQUET = `
import sys, pyarrow.json, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.json.read_json(sys.argv[1]), sys.argv[1])`

interface Cost {
  readonly loaded: number
  readonly seconds: number
  readonly megabytes: number
  /** What stays on the heap and in buffers, beyond what the modules take. */
  readonly kept: number
}

function liveMegabytes(): number {
  // Buffers are freed after the collection that finds them.
  for (let round = 0; round < 2; round++) globalThis.gc?.()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return (heapUsed + arrayBuffers) / 2 ** 20
}

const measure = Effect.fnUntraced(function* (file: string) {
  const before = liveMegabytes()
  const began = cpuMillis()
  const spent = () => (cpuMillis() - began) / 1000
  const own = { value: { dataset: file, warmStart: { steps: 1 } }, locate: () => "bench" }
  const { taskSet, settings } = yield* prepareJob(TASK, { own })
  const loaded = spent()
  digestsOf(taskSet)
  requestsFor(yield* tasksToEvaluate(taskSet, settings), { ...settings, step: 0 }).next()
  epochs((yield* planTraining(taskSet, settings)).training, 0).next()
  const megabytes = peakMegabytes()
  const cost: Cost = { loaded, seconds: spent(), megabytes, kept: liveMegabytes() - before }
  return { ...cost, count: taskSet.tasks.length }
})

function write(path: string, format: string, count: number, length: number): void {
  const lineOf = (index: number) => {
    const row = { question: `What is twice ${index}? `.padEnd(length, "Think it through. "), answer: `${2 * index}` }
    if (format === "csv") return `${row.question},${row.answer}\n`
    return `${format === "json" && index > 0 ? "," : ""}${JSON.stringify(row)}\n`
  }
  writeFileSync(path, { csv: "question,answer\n", json: "[" }[format] ?? "")
  for (let from = 0; from < count; from += 1000) {
    appendFileSync(path, Array.from({ length: Math.min(1000, count - from) }, (_, at) => lineOf(from + at)).join(""))
  }
  if (format === "json") appendFileSync(path, "]")
  if (format === "parquet") execFileSync(PYTHON, ["-c", TO_PARQUET, path])
}

function costOf(path: string, count: number): Cost {
  const node = [process.execPath, "--expose-gc", import.meta.filename, "--one", path]
  const cost = JSON.parse(String(execFileSync("sh", throughShell(...node))))
  if (cost.count !== count) throw new Error(`${count} rows gave ${cost.count} tasks.`)
  return cost
}

function rowsFor(path: string, format: string, most: number): Array<Cells> {
  const sizes = [
    [most / 10, 100],
    [most, 100],
    [most, 1000],
  ] as const
  let base: Cost | undefined
  return sizes.map(([count, length]) => {
    write(path, format, count, length)
    const cost = costOf(path, count)
    base ??= cost
    const file = [format, count.toLocaleString("en"), length, Math.round(statSync(path).size / 1e6)]
    const time = [cost.loaded, cost.seconds, cost.seconds / base.seconds].map((each) => each.toFixed(1))
    const memory = [Math.round(cost.megabytes), (cost.megabytes / base.megabytes).toFixed(2), Math.round(cost.kept)]
    return [...file, ...time, ...memory]
  })
}

function compare(most: number, asked: ReadonlyArray<string>): void {
  const formats = asked.filter(
    (format) => format !== "parquet" || spawnSync(PYTHON, ["-c", "import pyarrow"]).status === 0,
  )
  if (formats.length < asked.length)
    keep("rows", `${PYTHON} has no pyarrow to write Parquet. Set PYTHON to one that has`)
  const folder = mkdtempSync(join(tmpdir(), "tiltyard-bench-"))
  try {
    const rows = formats.flatMap((format) => rowsFor(join(folder, `rows.${format}`), format, most))
    report(most === MOST && formats.join() === FORMATS.join(), "rows", table(TITLES, rows))
  } finally {
    rmSync(folder, { recursive: true })
  }
}

const [first = MOST, ...rest] = process.argv.slice(2)
if (first !== "--one") compare(Number(first), rest.length > 0 ? rest : FORMATS)
else console.log(JSON.stringify(await Effect.runPromise(Effect.provide(measure(rest[0] ?? ""), platform))))
