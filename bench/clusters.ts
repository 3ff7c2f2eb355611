/** Measures `ray` and `kubernetes`, or the one that is named, each on a real cluster that is started on this machine. */
import { spawnSync } from "node:child_process"
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { platform } from "../runtimes/platform.ts"
import { CALL_TITLES, COST_TITLES, measureCosts } from "./clusters/costs.ts"
import { measureScaling, SCALING_TITLES } from "./clusters/scaling.ts"
import { type Cells, keep, report, table } from "./report.ts"

const CLUSTERS = ["ray:0", "kubernetes"]
const TITLES = { "ray-nodes": SCALING_TITLES, "cluster-calls": CALL_TITLES, "cluster-costs": COST_TITLES }

type Rows = Readonly<Record<string, ReadonlyArray<Cells>>>

const measure = Effect.fnUntraced(function* (kind: string) {
  const scaling = kind === "ray" ? yield* measureScaling : []
  const { call, costs } = yield* kind === "ray"
    ? measureCosts(kind, 400)
    : measureCosts(kind, 60, process.env.TEST_IMAGE)
  return { "ray-nodes": scaling, "cluster-calls": [call], "cluster-costs": [costs] } satisfies Rows
}, Effect.scoped)

/** Runs this file again, beside the cluster. Where that cannot start, `within.ts` says what it lacks. */
function measureBeside(cluster: string): Array<Rows> {
  const folder = mkdtempSync(join(tmpdir(), "tiltyard-bench-"))
  const [within, result] = [join(import.meta.dirname, "../test/support/clusters/within.ts"), join(folder, "rows.json")]
  const words = [within, cluster, process.execPath, import.meta.filename, result]
  if (spawnSync(process.execPath, words, { stdio: "inherit" }).status !== 0) process.exitCode = 1
  const measured = existsSync(result) ? [JSON.parse(readFileSync(result, "utf8"))] : []
  rmSync(folder, { recursive: true })
  return measured
}

function compare(named: string): void {
  const chosen = CLUSTERS.filter((name) => name.startsWith(named))
  if (chosen.length === 0) throw new Error(`The clusters are ray and kubernetes, not ${named}.`)
  const measured = chosen.flatMap(measureBeside)
  for (const [section, titles] of Object.entries(TITLES)) {
    const rows = measured.flatMap((each) => each[section] ?? [])
    if (rows.length > 0) report(measured.length === CLUSTERS.length, section, table(titles, rows))
  }
  if (measured.length < chosen.length) keep("clusters", "a cluster could not be measured")
}

const kind = process.env.TEST_CLUSTER
const [word = ""] = process.argv.slice(2)
if (kind) writeFileSync(word, JSON.stringify(await Effect.runPromise(Effect.provide(measure(kind), platform))))
else compare(word)
