/** Puts a task's files into a sandbox on this machine. */
import { chmod, mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises"
import { dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { FileSource } from "../../core/environment/sandbox.ts"
import { describe, environmentFault } from "../../core/errors.ts"

/** Only for a folder that no sandboxed program has touched: the host would follow a link that one left. */
export const writeOnHost = (files: FileSource, into: string, taskFolder: string) =>
  Effect.tryPromise({
    try: async () => {
      if (typeof files === "string") return copyFolder(resolve(taskFolder, files), into)
      for (const [path, contents] of Object.entries(files)) {
        await mkdir(path.endsWith("/") ? join(into, path) : dirname(join(into, path)), { recursive: true })
        if (!path.endsWith("/")) await writeFile(join(into, path), contents)
      }
    },
    catch: (error) => environmentFault(`The task's files cannot be written: ${describe(error)}`),
  }).pipe(Effect.uninterruptible)

/** Links are followed, so that no copy leads back to the original, and every copy is writable. */
async function copyFolder(from: string, into: string): Promise<void> {
  await mkdir(into, { recursive: true })
  for (const name of await readdir(from)) {
    const [source, copy] = [join(from, name), join(into, name)]
    const found = await stat(source)
    if (found.isDirectory()) await copyFolder(source, copy)
    else if (found.isFile()) {
      await writeFile(copy, await readFile(source))
      await chmod(copy, (found.mode & 0o777) | 0o600)
    }
  }
}

const CLEAR = `find . -mindepth 1 -delete 2>/dev/null || { chmod -R u+rwX . && find . -mindepth 1 -delete; }`

/** Removes whatever stands where a file must go, and any link where a folder must. */
const MAKE_WAY = `(work=$PWD && cd "$1" && find . -mindepth 1 -exec sh -c '
  for path; do
    if [ ! -d "$path" ] || [ ! -d "$0/$path" ] || [ -L "$0/$path" ]; then rm -rf "$0/$path" || exit; fi
  done' "$work" {} +)`

/** A command, to run inside the sandbox, that copies a staged folder into the work folder. */
export const copyIn = (staged: string, clear: boolean): Array<string> => [
  "/bin/sh",
  "-c",
  `${clear ? CLEAR : MAKE_WAY} && exec cp -R "$1/." .`,
  "sh",
  staged,
]
