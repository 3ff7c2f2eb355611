/** A task's commands and files, in one container. */
import { posix } from "node:path"
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type { SandboxRequest, Workplace } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import { copying, MAKE_WAY, UNLINK_FROM_STAGED, writeOnHost } from "../files.ts"
import { isWithin } from "../host-paths.ts"
import { scopedFolder } from "../site.ts"
import { pastFirstLine, refuseWords, unlessPastLimit, unstarted } from "../starting.ts"
import type { Container, ImageConfig } from "./container.ts"
import { asRoot, ENTER, mustPass, OURS, shareFolder } from "./shell.ts"
import { makeShipping } from "./shipping.ts"
import { listTree, tarOfTree } from "./trees.ts"

/** Enters the folder `$1`, says on its first line whether there is a program `$2`, and becomes it. */
const PRELUDE = `${ENTER}; entered=$?; shift
command -v -- "$1" >/dev/null && echo found || echo missing
[ $entered = 0 ] || exit 126; exec "$@"`

/** It also names those of its later arguments that the work folder has. */
const UNPACK = `mkdir -p "$1" && tar -x -f - -C "$1" && chmod -R a+rX ${OURS} || exit
cd "$2" 2>/dev/null || exit 0; shift 2; for word; do [ ! -e "$word" ] || echo "$word"; done`

/** Puts the archive on its input into the work folder `$1`, by way of a folder `$2` of ours, as the files of the user `$3`. */
const place = (isTwin: boolean) => `${ENTER} || exit
user=$3; set -- "${OURS}/$2"
mkdir -p "$1" && tar -x -f - -C "$1" && ${MAKE_WAY} && cp -R "$1/." . ${isTwin ? `&& ${UNLINK_FROM_STAGED}` : ""} || exit
[ -z "$user" ] || (cd "$1" && find . -mindepth 1 -print0) | xargs -0 chown -h "$user" 2>/dev/null
rm -rf "$1"`

/** What a sandbox's first container and its twins have in common. */
export interface Setup {
  readonly image: ImageConfig
  readonly workdir: string
  readonly request: SandboxRequest
}

/** `scratch` is a folder of the host's that is removed however Tiltyard ends. */
export const makeWorkplaces = Effect.fnUntraced(function* (scratch: string) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const ship = yield* makeShipping

  return (container: Container, { image, workdir, request }: Setup, isTwin: boolean): Workplace => {
    const agents = [workdir, ...(request.carry ?? [])]
    const isAgents = (path: string) => agents.some((folder) => isWithin(posix.resolve(workdir, path), folder))
    // What lies in the work folder is the agent's to break. Only a program of the image's can be missing.
    const isImages = (program: string) =>
      !(program.includes("/") ? [program] : (image.env.PATH?.split(":") ?? [])).some(isAgents)

    const start: Workplace["exec"] = Effect.fnUntraced(function* (command) {
      const refused = refuseWords(command.argv)
      if (refused) return refused
      const { author, env, user } = command
      if (user && author === "server") yield* shareFolder(container, workdir)
      const shipment = yield* onHost(ship(command, request))
      const into = `${OURS}/${crypto.randomUUID()}`
      const unpacked = yield* Effect.forEach(shipment.archives, (archive) =>
        mustPass("Copying a script in", asRoot(container, UNPACK, [into, workdir, ...shipment.doubtful], archive)),
      )
      if (author === "task" && !isTwin && unpacked.length > 0) {
        yield* Effect.addFinalizer(() => Effect.ignore(asRoot(container, 'rm -rf "$1"', [into])))
      }
      const words = shipment.argv(into, unpacked[0]?.stdout.split("\n") ?? [])
      const argv = ["/bin/sh", "-c", PRELUDE, "sh", workdir, ...words]
      const started = Effect.flatMap(container.start({ argv, env, user, lasting: author === "server" }), pastFirstLine)
      // With the container still whole, the agent has broken its shell.
      const { line, process } = yield* Effect.catch(started, (fault) =>
        author || isTwin ? fault : Effect.as(container.check, { line: "", process: unstarted(fault.message) }),
      )
      const [program = ""] = words
      return line === "missing" && author && isImages(program)
        ? yield* environmentFault(`${program}: not found in the image.`)
        : process
    })

    const writeFiles: Workplace["writeFiles"] = Effect.fnUntraced(
      function* (files) {
        if (typeof files !== "string" && Object.keys(files).length === 0) return
        const staged = yield* scopedFolder(scratch)
        yield* writeOnHost(files, staged, request.folder)
        const archive = tarOfTree(yield* listTree(staged))
        const placed = asRoot(container, place(isTwin), [workdir, crypto.randomUUID(), image.user], archive)
        const unlessBroken = Effect.catch(placed, (fault) =>
          isTwin ? fault : Effect.as(container.check, { code: 126, stdout: "", stderr: fault.message }),
        )
        yield* copying("Placing files", unlessBroken)
      },
      Effect.scoped,
      onHost,
    )

    return {
      exec: (command) => unlessPastLimit(start(command), container.passedLimit),
      writeFiles,
      check: container.check,
    }
  }
})
