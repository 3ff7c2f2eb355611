/** Reading and writing an image's folder from the host, where its links must lead inside it. */
import { chmodSync, copyFileSync, lstatSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs"
import { dirname, join, posix } from "node:path"
import type { Entry } from "../containers/trees.ts"
import { attempt } from "../host-paths.ts"

const MOST_LINKS = 40

/** The host's path for `path` in the image, with every link followed as a program in the image would. */
export function inRoot(root: string, path: string): string {
  const left = path.split("/")
  let at = "/"
  for (let links = 0; left.length > 0; ) {
    const next = posix.join(at, left.shift() ?? "")
    const target = next === "/" ? undefined : attempt(() => readlinkSync(join(root, next)))
    if (target === undefined) at = next
    else if (++links > MOST_LINKS) throw new Error(`${path} leads through too many links`)
    else {
      at = target.startsWith("/") ? "/" : posix.dirname(next)
      left.unshift(...target.split("/"))
    }
  }
  return join(root, at)
}

/** Copies one file, link or empty folder of the host to `target` in the image. */
export function copyEntry(
  source: string,
  { kind, mode }: Pick<Entry, "kind" | "mode">,
  root: string,
  target: string,
): void {
  if (kind === "folder") {
    const folder = inRoot(root, target)
    if (mkdirSync(folder, { recursive: true })) chmodSync(folder, mode | 0o700)
    return
  }
  const copy = join(inRoot(root, posix.dirname(target)), posix.basename(target))
  mkdirSync(dirname(copy), { recursive: true })
  if (lstatSync(copy, { throwIfNoEntry: false })) rmSync(copy)
  if (kind === "link") symlinkSync(readlinkSync(source), copy)
  else {
    copyFileSync(source, copy)
    chmodSync(copy, mode | 0o600)
  }
}
