/** The command line that runs a program under Apptainer, on a root folder that it may write to. */
import { mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { SYSTEM_PATH } from "../holder.ts"

/**
 * Apptainer would mount a /proc whose settings anyone can write who is root outside. So the processes get their
 * namespace here, under a first process that they can neither signal nor trace. Its own session keeps them from
 * signalling the group outside.
 */
const OWN_PROCESSES = (backstop: string) => `${backstop}
for name in sys sysrq-trigger irq bus; do [ ! -e /proc/$name ] || mount --bind -o ro /proc/$name /proc/$name || exit; done
"$@"; exit`

const NEW_PROCESSES = "unshare --pid --fork --mount --mount-proc --kill-child setsid".split(" ")

const CONFINE = `--silent exec --userns --contain --ipc --cleanenv --no-eval --no-privs --writable --hostname sandbox
  --no-mount tmp,home,cwd,bind-paths,sys,hostfs --cwd /`.split(/\s+/)

/** As root, tar would try to give files to the users that an archive names. */
const ONE_USER = { TAR_OPTIONS: "--no-same-owner" }

interface Entering {
  readonly apptainer: string
  readonly root: string
  /** A folder for Apptainer's own settings, since the user's could add mounts. */
  readonly settings: string
  readonly uid: string
  readonly env: Readonly<Record<string, string | undefined>>
  readonly binds: ReadonlyArray<readonly [source: string, target: string]>
  readonly backstop: string
}

const quoted = (field: string): string => `"${field.replaceAll('"', '""')}"`

/** It is to start inside a user namespace in which it is root. */
export function enter({ apptainer, root, settings, uid, env: { HOME, ...env }, binds, backstop }: Entering) {
  const isRoot = uid === "0"
  return {
    words: [
      ...[...NEW_PROCESSES, "/bin/sh", "-c", OWN_PROCESSES(backstop), "sh"],
      ...(isRoot ? [] : ["unshare", `--map-user=${uid}`, `--map-group=${uid}`]),
      ...[apptainer, ...CONFINE, "--home", HOME ?? (isRoot ? "/root" : "/tmp")],
      ...(isRoot ? ["--add-caps", "CAP_DAC_OVERRIDE,CAP_FOWNER,CAP_CHOWN"] : []),
      ...binds.flatMap(([source, target]) => [
        "--mount",
        `type=bind,${quoted(`src=${source}`)},${quoted(`dst=${target}`)},ro`,
      ]),
      root,
    ],
    env: {
      ...Object.fromEntries(
        Object.entries({ ...ONE_USER, ...env }).map(([name, value]) => [`APPTAINERENV_${name}`, value]),
      ),
      PATH: `${dirname(apptainer)}:${SYSTEM_PATH}:${process.env.PATH}`,
      APPTAINER_CONFIGDIR: settings,
    },
  }
}

const FILES = {
  passwd: "root:x:0:0::/root:/bin/sh\n",
  group: "root:x:0:\n",
  hostname: "",
  "resolv.conf": "",
  hosts: "",
}

/** Writes what Apptainer mounts over, which an image may lack. */
export function makeSkeleton(folder: string): void {
  for (const path of ["dev", "proc", "tmp", "root", "etc"]) mkdirSync(join(folder, path), { recursive: true })
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(folder, "etc", name), text)
}

export const HOSTS = "127.0.0.1 localhost sandbox\n::1 localhost\n"
