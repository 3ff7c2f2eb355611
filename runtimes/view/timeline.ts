/** Where the episodes of some steps were, and how many requests the engine had meanwhile. */
import type { StepRange } from "../../core/http/dashboard/app.ts"
import type { Timeline } from "../../core/http/dashboard/protocol.ts"
import { sum } from "../../core/sum.ts"
import { bufferOf, type Database } from "./database.ts"
import type { StepFigures } from "./logs.ts"

const USUAL_STEPS = 3
const MOST_EPISODES = 500
const SLICES = 240

const TRACED = "FROM episodes WHERE began NOT NULL AND step BETWEEN ? AND ?"

/** A step's own stretch is that of the episodes that it trains on, if it has any. */
const STRETCHES = `
  SELECT step, count(*) AS episodes, min(began) AS began, max(began + 1000 * seconds) AS ended,
    min(began) FILTER (WHERE split = 'train') AS "from", max(began + 1000 * seconds) FILTER (WHERE split = 'train') AS "to"
  ${TRACED} GROUP BY step ORDER BY step`

type Stretch = Record<"step" | "episodes" | "began" | "ended", number> & Record<"from" | "to", number | null>

function meanRequests(database: Database, from: number, to: number): Array<number> {
  if (to <= from) return []
  const width = (to - from) / SLICES
  const slices = new Array<number>(SLICES).fill(0)
  for (const row of database.each<{ times: Uint8Array }>(
    "SELECT times FROM requests WHERE ended > ? AND began < ?",
    from,
    to,
  )) {
    const times = new Float64Array(bufferOf(row.times))
    for (let at = 0; at < times.length; at += 2) {
      const [start, end] = [((times[at] ?? 0) - from) / width, ((times[at + 1] ?? 0) - from) / width]
      for (let slice = Math.max(0, Math.floor(start)); slice < Math.min(SLICES, end); slice++) {
        slices[slice] = (slices[slice] ?? 0) + Math.min(end, slice + 1) - Math.max(start, slice)
      }
    }
  }
  return slices
}

function sampleOf(database: Database, fromStep: number, toStep: number, total: number): Timeline["episodes"] {
  type Row = Omit<Timeline["episodes"][number], "spans"> & { readonly spans: string }
  const sample = `
    SELECT id, task, step, split, reward, stop, began, json(spans) AS spans
    FROM (SELECT line, row_number() OVER (ORDER BY began) - 1 AS place ${TRACED})
    CROSS JOIN episodes USING (line) CROSS JOIN details USING (line)
    WHERE place * ${MOST_EPISODES} % ? < ${MOST_EPISODES} ORDER BY place`
  return database.all<Row>(sample, fromStep, toStep, total).map((row) => ({ ...row, spans: JSON.parse(row.spans) }))
}

export function timelineOf(
  database: Database,
  range: StepRange,
  records: ReadonlyMap<number, StepFigures>,
  trains: boolean,
): Timeline {
  const last = () => database.one<{ step: number | null }>("SELECT max(step) AS step FROM episodes")?.step ?? 0
  const { toStep = last(), fromStep = Math.max(0, toStep - USUAL_STEPS + 1) } = range
  const stretches = database.all<Stretch>(STRETCHES, fromStep, toStep)
  const total = sum(stretches.map(({ episodes }) => episodes))
  const from = stretches.reduce((least, { began }) => Math.min(least, began), stretches[0]?.began ?? 0)
  const to = stretches.reduce((most, { ended }) => Math.max(most, ended), from)
  return {
    ...{ fromStep, toStep, from, to, total },
    episodes: total > 0 ? sampleOf(database, fromStep, toStep, total) : [],
    engine: meanRequests(database, from, to),
    steps: stretches.map(({ step, began, ended, ...own }) => ({
      step,
      from: (trains && own.from) || began,
      to: (trains && own.to) || ended,
      engineBusy: records.get(step)?.engine?.busy ?? null,
      limitedBy: records.get(step)?.limitedBy ?? null,
    })),
  }
}
