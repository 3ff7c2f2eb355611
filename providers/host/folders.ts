/** Makes folders at paths that users name. */
import { existsSync, mkdirSync } from "node:fs"
import { dirname } from "node:path"

/** With its parents. Node's own recursion never ends where a parent that is there says that it is not, as /proc does. */
export function makeFolder(path: string): void {
  if (existsSync(path)) return
  if (dirname(path) !== path) makeFolder(dirname(path))
  try {
    mkdirSync(path)
  } catch (error) {
    if (!existsSync(path)) throw error
  }
}
