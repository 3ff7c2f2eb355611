/**
 * Cleans up after sandboxes on this machine, however Tiltyard ends. It is a shell that waits for its input to
 * close, which even `kill -9` brings about. It needs neither /proc nor cgroups, so it works on a Mac.
 */
import { lstatSync, mkdtempSync, readdirSync, realpathSync } from "node:fs"
import { hostname, tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { describe, environmentFault } from "../../core/errors.ts"
import { isAlive, runOnHost, sendLine, spawn } from "../host/spawn.ts"

/** Holds its sandbox's folder. It finds the processes that left their group, as daemons do. */
export const MARKER = "TILTYARD_SANDBOX"

const REMOVE = `rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1"; rm -rf "$1"; }`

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
export const clearAway = (folder: string, strays: boolean) =>
  Effect.ignore(runOnHost(shell(strays ? SWEEP : REMOVE, folder)))

export const startJanitor = Effect.gen(function* () {
  const prefix = `tiltyard-${hostname().replace(/\W/g, "").slice(0, 16)}-`
  const { root, abandoned } = yield* Effect.try({
    try: () => {
      const base = realpathSync(tmpdir())
      return { abandoned: abandonedRoots(base, prefix), root: mkdtempSync(join(base, `${prefix}${process.pid}-`)) }
    },
    catch: (error) => environmentFault(`Sandboxes cannot be made in the temporary folder: ${describe(error)}`),
  })
  const janitor = yield* spawn(shell(WATCH, root))
  yield* Effect.addFinalizer(() => Effect.andThen(janitor.endInput, janitor.exit))
  yield* Effect.forEach(abandoned, (folder) => clearAway(folder, true))

  return {
    root,
    /** Has a process group killed if Tiltyard dies within the scope. */
    watch: (group: number) =>
      Effect.acquireRelease(sendLine(janitor, `+ ${group}`), () => sendLine(janitor, `- ${group}`)),
  }
})

/** Those of this user's runs whose janitor died with them. */
function abandonedRoots(base: string, prefix: string): Array<string> {
  const isDead = (name: string) => {
    const pid = name.startsWith(prefix) && /^(\d+)-\w{6}$/.exec(name.slice(prefix.length))?.[1]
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
