/** An entrant's side of a heat, as `peers/` has it in Python: a warm-up that is not measured, then every row. */
import { readFileSync } from "node:fs"
import { createInterface } from "node:readline"
import type { Workload } from "./chain.ts"

export interface Played {
  readonly episodes: number
  readonly rewards: number
}

/** `play` calls `go` once it is set up, before its first episode. */
export async function enter(play: (workload: Workload, go: () => void) => Promise<Played>): Promise<void> {
  const workload: Workload = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8"))
  const told = createInterface({ input: process.stdin })[Symbol.asyncIterator]()
  await play({ ...workload, rows: workload.rows.slice(0, 2), out: `${workload.out}-warm` }, () => {})
  console.log("warm")
  await told.next()
  const played = await play(workload, () => console.log("go"))
  console.log(`done ${JSON.stringify(played)}`)
  await told.next()
  process.exit(0)
}
