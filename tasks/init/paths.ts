/** What becomes of the paths in a server's settings. Code stays where it is. Data that lies outside an episode is shared. */
import { homedir } from "node:os"
import { dirname, isAbsolute, relative, resolve } from "node:path"
import { exists, isFolder, isWithin, SCRIPT } from "../../providers/sandboxes/host-paths.ts"

interface Folders {
  /** Where the client starts the server. */
  readonly start: string
  readonly task: string
}

/** The flags and variables whose value is code. */
const HOLDS_CODE =
  /^(--(directory|project|from|with-editable|prefix|package)|-jar|-cp|(PYTHON|NODE_)?PATH|VIRTUAL_ENV)$/
const LOOKS_PERSONAL = /^(\/(Users|home|path|mnt|Volumes)\/|[A-Za-z]:[\\/]|%\w+%)/

/** `name` is the variable or flag that the word is the value of. */
export const isCode = (word: string, name = ""): boolean => SCRIPT.test(word) || HOLDS_CODE.test(name)

const expanded = (word: string): string => word.replace(/^~(?=\/|$)/, homedir())

/** Servers start in the work folder, so code needs a path that holds there. */
export function placeCode(word: string, { start, task }: Folders): string {
  const path = resolve(start, expanded(word))
  if (!exists(path)) return word
  return isWithin(path, task) ? ["{{taskdir}}", relative(task, path)].filter(Boolean).join("/") : path
}

/** A warning, if a word names data of the user's. */
export function doubtAbout(word: string, { start }: Folders): string | undefined {
  const [, inside] = /^(?:--?[\w-]+=)?(?:(?:file|sqlite):\/\/(?:\/(?=\/))?)?(.+)$/s.exec(word) ?? []
  // A volume of Docker's, or a list of paths.
  const given = inside?.replace(/^type=bind,(?:src|source)=([^,]+).*/, "$1").replace(/(?<=..):\/(?!\/).*/, "")
  if (!given || given.includes("{{") || given.startsWith("/dev/")) return undefined
  const path = resolve(start, expanded(given))
  const kind = isFolder(path) ? "folder" : "file"
  if (!isAbsolute(expanded(given)) && !LOOKS_PERSONAL.test(given)) {
    if (!/[./]/.test(given) || !exists(path)) return undefined
    return `${given} now means a ${kind} in each episode's work folder, which starts empty. Fill that with \`files\`.`
  }
  const advice = "Write a path under {{workdir}} in its place, and fill that with `files`."
  if (exists(path) || (dirname(path) !== "/" && isAbsolute(expanded(given)) && exists(dirname(path)))) {
    return `${given} is a real ${kind} of yours. Episodes would share it, and with no confining sandbox the model could change it. ${advice}`
  }
  return LOOKS_PERSONAL.test(given) ? `${given} is not on this machine. ${advice}` : undefined
}
