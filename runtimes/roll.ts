/**
 * The tool server's unfinished trajectories, in a file for its address. A server that is started there again then
 * knows them as lost, and not as new. After its version, each line is `[id, when]`, or `[id]` for one that finished.
 */
import { appendFileSync, readFileSync, renameSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"
import * as z from "zod"
import { describe } from "../core/errors.ts"
import type { Roll } from "../core/http/tools/trajectories.ts"
import { makeFolder } from "../providers/host/folders.ts"
import { attempt } from "../providers/sandboxes/host-paths.ts"

const HEAD = JSON.stringify({ version: 1 })
const KEPT_MILLIS = 86_400_000
const Entry = z.tuple([z.string(), z.number().optional()])

/** Nothing is written until a trajectory comes, so a server that finds its port taken spoils nothing. */
export function openRoll(file: string, warn: (message: string) => void): Roll {
  const since = new Map<string, number>()
  const [head, ...lines] = attempt(() => readFileSync(file, "utf8"))?.split("\n") ?? []
  for (const line of head === HEAD ? lines : []) {
    const [id = "", when = 0] = attempt(() => Entry.parse(JSON.parse(line))) ?? []
    if (Date.now() - when < KEPT_MILLIS) since.set(id, when)
    else since.delete(id)
  }

  let appended = Number.POSITIVE_INFINITY
  let warned = false
  function rewrite(): void {
    appended = 0
    makeFolder(dirname(file))
    writeFileSync(`${file}.new`, [HEAD, ...[...since].map((each) => JSON.stringify(each)), ""].join("\n"))
    renameSync(`${file}.new`, file)
  }
  function note(entry: z.output<typeof Entry>): void {
    try {
      if (appended++ < 1000 + 2 * since.size) appendFileSync(file, `${JSON.stringify(entry)}\n`)
      else rewrite()
    } catch (error) {
      if (!warned) warn(`Warning: after a restart, open trajectories will not be known as lost: ${describe(error)}`)
      warned = true
    }
  }

  return {
    earlier: [...since.keys()],
    add(id) {
      since.set(id, Date.now())
      note([id, Date.now()])
    },
    remove(id) {
      if (since.delete(id)) note([id])
    },
  }
}
