/** Puts a task's files into a sandbox. */
import { chmod, mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises"
import { dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { describeExit } from "../../core/environment/command.ts"
import { type FileSource, FilesRefused, type Sandbox } from "../../core/environment/sandbox.ts"
import { describe, environmentFault, type Fault } from "../../core/errors.ts"
import type { CommandResult } from "../../core/task/functions.ts"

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

const REMOVE_ALL = "find . -mindepth 1 -maxdepth 1 -exec rm -rf {} +"

export const CLEAR = `${REMOVE_ALL} 2>/dev/null || { chmod -R u+rwX . && ${REMOVE_ALL}; }`

/** Removes whatever stands where a file must go, and any link where a folder must. */
export const MAKE_WAY = `(work=$PWD && cd "$1" && find . -mindepth 1 -exec sh -c '
  for path; do
    if [ ! -d "$path" ] || [ ! -d "$0/$path" ] || [ -L "$0/$path" ]; then rm -rf "$0/$path" || exit; fi
  done' "$work" {} +)`

/** Removes each link that leads to one of the staged files, by which the agent could pass that off as its own work. */
export const UNLINK_FROM_STAGED = `{ find . -type l -exec sh -c 'work=$(pwd -P); for link; do
    to=$(readlink -f "$link"); case $to in "$work"/*) [ ! -f "$0/\${to#"$work"/}" ] || rm "$link" ;; esac
  done' "$1" {} + 2>/dev/null || :; }`

/** A command, to run inside the sandbox, that copies a staged folder into the work folder. */
export const copyIn = (staged: string, clear: boolean, isTwin: boolean): Array<string> => [
  "/bin/sh",
  "-c",
  `${clear ? CLEAR : MAKE_WAY} && cp -R "$1/." .${isTwin ? ` && ${UNLINK_FROM_STAGED}` : ""}`,
  "sh",
  staged,
]

/** Defines `copy FROM TO` for files that are in use: one that vanishes meanwhile is no error. */
export const COPY_LIVE = `copy() {
  said=$(LC_ALL=C cp -a "$1" "$2" 2>&1); code=$?
  [ $code = 0 ] || { [ $code = 1 ] && ! echo "$said" | grep -qv 'No such file'; } || { echo "$said" >&2; exit $code; }
}`

/** What the agent left can make a copy fail, or last for ever. */
export const copying = (
  what: string,
  copy: Effect.Effect<CommandResult, Fault>,
): Effect.Effect<void, Fault | FilesRefused> =>
  Effect.flatMap(Effect.timeoutOption(copy, "5 minutes"), (result) => {
    if (result._tag === "Some" && result.value.code === 0) return Effect.void
    return new FilesRefused({
      message: `${what} ${result._tag === "Some" ? describeExit(result.value) : "took over 5 minutes."}`,
    })
  })

export const refuseFullDisk = (passedLimit: Sandbox["passedLimit"]): Effect.Effect<void, FilesRefused> =>
  Effect.flatMap(passedLimit, (limit) =>
    limit === "disk"
      ? new FilesRefused({ message: "The sandbox was ended for passing its limit on disk." })
      : Effect.void,
  )
