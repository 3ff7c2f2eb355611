/** Questions about paths on this machine. */
import { accessSync, constants, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs"
import { homedir, tmpdir } from "node:os"
import { delimiter, dirname, join, resolve } from "node:path"

/** Words from a task may be anything, and the file system throws on some of them. */
export function attempt<A>(work: () => A): A | undefined {
  try {
    return work()
  } catch {
    return undefined
  }
}

export const SCRIPT = /\.([cm]?[jt]s|py|sh|rb|pl|php|jar)$/

export const exists = (path: string): boolean => attempt(() => statSync(path)) !== undefined

export const isFolder = (path: string): boolean => attempt(() => statSync(path).isDirectory()) ?? false

export const realPath = (path: string): string => attempt(() => realpathSync(path)) ?? path

export const linkTarget = (path: string): string | undefined =>
  attempt(() => (lstatSync(path).isSymbolicLink() ? resolve(realPath(dirname(path)), readlinkSync(path)) : undefined))

export const isWithin = (path: string, folder: string): boolean => path === folder || path.startsWith(`${folder}/`)

/** Each path that lies in none of the others, once. */
export const outermost = (paths: ReadonlyArray<string>): Array<string> =>
  [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isWithin(path, other)))

/** Nearest first. */
export const ancestors = (path: string): Array<string> =>
  dirname(path) === path ? [] : [dirname(path), ...ancestors(dirname(path))]

/** A folder that holds much else, and is never shown merely because something in it is needed. */
export const isTooWide = (folder: string): boolean =>
  folder === "/" || [join(homedir(), ".local"), tmpdir(), "/tmp"].some((wide) => isWithin(wide, folder))

export const canRun = (file: string): boolean =>
  !isFolder(file) && (attempt(() => accessSync(file, constants.X_OK) ?? true) ?? false)

/** A user, by name or number, in the text of a passwd file. A number needs no entry. */
export function userIn(passwd: string, user: string): { uid: string; home?: string | undefined } | undefined {
  const isNumber = /^\d+$/.test(user)
  const entries = passwd.split("\n").map((line) => line.split(":"))
  const [, , uid = isNumber ? user : undefined, , , home] =
    entries.find((entry) => entry[isNumber ? 2 : 0] === user) ?? []
  return uid === undefined ? undefined : { uid, home }
}

export function which(name: string, path = process.env.PATH ?? ""): string | undefined {
  return path
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, name))
    .find(canRun)
}

/** What a project's folder holds besides code. */
const PRIVATE = [".env", ".git", "runs"]

/** The real paths to keep from a sandbox that is shown the `wanted` ones. */
export const secretsAmong = (wanted: ReadonlyArray<string>, hidden: ReadonlyArray<string>): Array<string> =>
  [...hidden, ...wanted.flatMap((folder) => PRIVATE.map((name) => join(folder, name)))]
    .filter(exists)
    .map(realPath)
    .filter((path) => !wanted.some((needed) => isWithin(realPath(needed), path)))

/** What to cover where `shown` is mounted, by its path in the sandbox. */
export function coversFor(shown: ReadonlyArray<string>, secrets: ReadonlyArray<string>): Array<string> {
  const inside = shown.flatMap((mount) => {
    const real = realPath(mount)
    return secrets.filter((secret) => isWithin(secret, real)).map((secret) => mount + secret.slice(real.length))
  })
  return outermost(inside)
}
