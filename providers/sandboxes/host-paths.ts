/** Questions about paths on this machine. */
import { accessSync, constants, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs"
import { homedir, tmpdir } from "node:os"
import { delimiter, dirname, join, resolve } from "node:path"

/** Words from a task may be anything, and the file system throws on some of them. */
function attempt<A>(work: () => A): A | undefined {
  try {
    return work()
  } catch {
    return undefined
  }
}

export const exists = (path: string): boolean => attempt(() => statSync(path)) !== undefined

export const isFolder = (path: string): boolean => attempt(() => statSync(path).isDirectory()) ?? false

export const realPath = (path: string): string => attempt(() => realpathSync(path)) ?? path

export const linkTarget = (path: string): string | undefined =>
  attempt(() => (lstatSync(path).isSymbolicLink() ? resolve(realPath(dirname(path)), readlinkSync(path)) : undefined))

export const isWithin = (path: string, folder: string): boolean => path === folder || path.startsWith(`${folder}/`)

/** Nearest first. */
export const ancestors = (path: string): Array<string> =>
  dirname(path) === path ? [] : [dirname(path), ...ancestors(dirname(path))]

/** A folder that holds much else, and is never shown merely because something in it is needed. */
export const isTooWide = (folder: string): boolean =>
  folder === "/" || [join(homedir(), ".local"), tmpdir(), "/tmp"].some((wide) => isWithin(wide, folder))

export function which(name: string, path = process.env.PATH ?? ""): string | undefined {
  const canRun = (file: string) => !isFolder(file) && attempt(() => accessSync(file, constants.X_OK) ?? true)
  return path
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, name))
    .find(canRun)
}
