/**
 * Cleans up after sandboxes on this machine, however Tiltyard ends. It is a shell that waits for its input to
 * close, which even `kill -9` brings about. It needs neither /proc nor cgroups, so it works on a Mac.
 */

import {
  appendFileSync,
  existsSync,
  lstatSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmdirSync,
  rmSync,
} from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { describe, environmentFault } from "../../core/errors.ts"
import { isAlive, machineId, REMOVE_FOLDER, removeFolder, runOnHost, sendLine, spawn } from "../host/spawn.ts"
import { attempt } from "./host-paths.ts"

/** Holds its sandbox's folder. It finds the processes that left their group, as daemons do. */
export const MARKER = "TILTYARD_SANDBOX"

/** Has a cgroup emptied and removed along with this folder. */
export const noteCgroup = (folder: string, group: string): void => appendFileSync(join(folder, "cgroups"), `${group}\n`)

const REMOVE = `
groups=$(cat "$1/cgroups" 2>/dev/null); round=0
while left=$(for group in $groups; do [ -d "$group" ] && echo "$group"; done); [ -n "$left" ] && [ $round -lt 200 ]; do
  [ $round = 0 ] || {
    for group in $left; do [ -f "$group/pids.max" ] && echo 0 >"$group/pids.max"; done
    kill -s KILL $(find $left -name cgroup.procs -exec cat {} +); sleep 0.02
  }
  find $left -depth -type d -exec rmdir {} +; round=$((round + 1))
done 2>/dev/null
${REMOVE_FOLDER}`

const SWEEP = `
for round in 1 2 3 4 5; do
  pids=$(ps axeww -o pid= -o command= 2>/dev/null | FOLDER="$1/" awk 'index($0, "${MARKER}=" ENVIRON["FOLDER"]) { print $1 }')
  [ -n "$pids" ] || break
  kill -s KILL $pids 2>/dev/null
done
${REMOVE}`

const WATCH = `
exec >/dev/null 2>&1
groups=' '
while read -r change group; do
  if [ "$change" = + ]; then groups="$groups$group "; else groups="\${groups%% $group *} \${groups#* $group }"; fi
done
for group in $groups; do kill -s KILL -- "-$group"; done
${SWEEP}`

const shell = (script: string, folder: string) => ["/bin/sh", "-c", script, "tiltyard-janitor", folder]

/** Removes a sandbox's folder; with `strays`, after killing whatever still carries its marker. */
const clearAway = (folder: string, strays: boolean) => Effect.ignore(runOnHost(shell(strays ? SWEEP : REMOVE, folder)))

/**
 * The same with no program to start, for the usual case: its cgroups can be removed, which shows that no process is left in
 * them. Only then is the folder out of the agent's reach, and most often it holds nothing but empty folders.
 */
export const clearAwayQuickly = (folder: string, strays: boolean) =>
  Effect.suspend(() => {
    const groups = attempt(() => readFileSync(join(folder, "cgroups"), "utf8").match(/.+/g))
    const isQuiet = groups?.every((group) => removesEmpty(join(group, "in")) && removesEmpty(group))
    if (!isQuiet) return clearAway(folder, strays)
    attempt(() => rmSync(join(folder, "cgroups")))
    const isGone =
      attempt(() => readdirSync(folder))?.every((name) => removesEmpty(join(folder, name))) && removesEmpty(folder)
    return isGone ? Effect.void : Effect.ignore(removeFolder(folder))
  })

function removesEmpty(folder: string): boolean {
  attempt(() => rmdirSync(folder))
  return !existsSync(folder)
}

const PREFIX = `tiltyard-${machineId}-`

const inTemporaryFolder = <A>(work: (base: string) => A) =>
  Effect.try({
    try: () => work(realpathSync(tmpdir())),
    catch: (error) => environmentFault(`Sandboxes cannot be made in the temporary folder: ${describe(error)}`),
  })

/** Removes the folders, processes and cgroups of runs whose janitor died with them, and names the folders. */
export const clearAbandoned = Effect.tap(inTemporaryFolder(abandonedRoots), (roots) =>
  Effect.forEach(roots, (folder) => clearAway(folder, true)),
)

export const startJanitor = Effect.gen(function* () {
  const root = yield* inTemporaryFolder((base) => mkdtempSync(join(base, `${PREFIX}${process.pid}-`)))
  const janitor = yield* spawn(shell(WATCH, root))
  yield* Effect.addFinalizer(() => Effect.andThen(janitor.endInput, janitor.exit))
  yield* clearAbandoned

  return {
    root,
    /** Has a process group killed if Tiltyard dies within the scope. */
    watch: (group: number) =>
      Effect.acquireRelease(sendLine(janitor, `+ ${group}`), () => sendLine(janitor, `- ${group}`)),
  }
})

function abandonedRoots(base: string): Array<string> {
  const isDead = (name: string) => {
    const pid = name.startsWith(PREFIX) && /^(\d+)-\w{6}$/.exec(name.slice(PREFIX.length))?.[1]
    return pid && !isAlive(Number(pid))
  }
  const isOurs = (folder: string) => {
    const found = lstatSync(folder, { throwIfNoEntry: false })
    return found?.isDirectory() && found.uid === process.getuid?.()
  }
  return readdirSync(base)
    .filter(isDead)
    .map((name) => join(base, name))
    .filter(isOurs)
}
