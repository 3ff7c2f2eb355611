/** Each tool's calls, errors and latency, over the run and in each step. */
import type { ToolFigures, ToolUse } from "../../core/http/dashboard/protocol.ts"
import { sum } from "../../core/sum.ts"
import { bufferOf, type Database } from "./database.ts"
import { OF_STEP } from "./figures.ts"

const MOST_TOOLS = 30

interface Calls {
  readonly tool: string
  readonly step: number
  readonly calls: number
  readonly errors: number
  readonly seconds: Uint8Array
}

class Tally {
  #calls = 0
  #errors = 0
  #timed = 0
  /** How many calls took each time. */
  readonly #seconds = new Map<number, number>()

  add({ calls, errors, seconds }: Calls): void {
    this.#calls += calls
    this.#errors += errors
    for (const each of new Float64Array(bufferOf(seconds))) {
      this.#timed++
      this.#seconds.set(each, (this.#seconds.get(each) ?? 0) + 1)
    }
  }

  figures(episodes: number, isTraced: boolean): ToolFigures {
    const times = Float64Array.from(this.#seconds.keys()).sort()
    // By nearest rank.
    const percentile = (share: number) => {
      let below = 0
      const reaches = (time: number) => {
        below += this.#seconds.get(time) ?? 0
        return below >= share * this.#timed
      }
      return times.find(reaches) ?? null
    }
    return {
      calls: this.#calls,
      callsPerEpisode: this.#calls / episodes,
      errors: isTraced ? this.#errors : null,
      medianSeconds: percentile(0.5),
      p95Seconds: percentile(0.95),
    }
  }
}

export function toolUse(database: Database, trains: boolean): Array<ToolUse> {
  const all = Number(!trains)
  const steps = database.all<Record<"step" | "episodes" | "traced", number>>(
    `SELECT step, count(*) AS episodes, count(began) AS traced FROM episodes WHERE ${OF_STEP} GROUP BY step ORDER BY step`,
    all,
  )
  const ranked = database.all<Pick<Calls, "tool">>(
    `SELECT tool FROM calls WHERE ${OF_STEP} GROUP BY tool ORDER BY sum(calls) DESC, tool LIMIT ${MOST_TOOLS + 1}`,
    all,
  )
  const tools = new Map(
    ranked.map(({ tool }, at) => [
      at < MOST_TOOLS ? tool : null,
      { whole: new Tally(), steps: [] as Array<ToolUse["steps"][number]> },
    ]),
  )
  for (const { step, episodes, traced } of steps) {
    const tallies = new Map([...tools.keys()].map((tool) => [tool, new Tally()]))
    for (const row of database.each<Calls>(`SELECT * FROM calls WHERE step = ? AND ${OF_STEP}`, step, all)) {
      const tool = tools.has(row.tool) ? row.tool : null
      tallies.get(tool)?.add(row)
      tools.get(tool)?.whole.add(row)
    }
    for (const [tool, tally] of tallies) tools.get(tool)?.steps.push({ step, ...tally.figures(episodes, traced > 0) })
  }
  const [episodes, isTraced] = [sum(steps.map((each) => each.episodes)), steps.some(({ traced }) => traced > 0)]
  return Array.from(tools, ([tool, use]) => ({ tool, ...use.whole.figures(episodes, isTraced), steps: use.steps }))
}
