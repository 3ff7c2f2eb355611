/** Sandboxes on any container runtime. An image needs a shell, `tar` and the usual small tools, and nothing of ours. */
import { appendFileSync } from "node:fs"
import { join, posix } from "node:path"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Stream from "effect/Stream"
import { describeExit, runCommand } from "../../../core/environment/command.ts"
import { type Sandbox, Sandboxes, type SandboxRequest, type Workplace } from "../../../core/environment/sandbox.ts"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import { CLEAR, copying, MAKE_WAY, refuseFullDisk, writeOnHost } from "../files.ts"
import { isWithin } from "../host-paths.ts"
import { portsOf } from "../ports.ts"
import { onDisk, scopedFolder } from "../site.ts"
import { pastFirstLine, refuseWords, unlessPastLimit, unstarted } from "../starting.ts"
import { type Container, type ContainerRuntime, type ImageConfig, ROOT } from "./container.ts"
import { DEFAULT_IMAGE, imageFor, imageNamed } from "./image-source.ts"
import { makeShipping, withoutNpx } from "./shipping.ts"
import { listTree, tarOf } from "./trees.ts"

export interface ContainerSettings {
  /** For a task that names none. */
  readonly image?: string | undefined
  /** In bytes. */
  readonly imageCache: number
}

const OURS = "/.tiltyard"
const ENTER = `{ cd "$1" 2>/dev/null || { mkdir -p "$1" && cd "$1"; }; }`
const PRELUDE = `${ENTER}; entered=$?; shift
command -v -- "$1" >/dev/null && echo found || echo missing
[ $entered = 0 ] || exit 126; exec "$@"`

const UNPACK = `mkdir -p "$1" && tar -x -f - -C "$1" && chmod -R a+rX ${OURS} || exit
cd "$2" 2>/dev/null || exit 0; shift 2; for word; do [ ! -e "$word" ] || echo "$word"; done`
const PLACE = `${ENTER} && staged=/tmp/.staged-$2 && mkdir -p "$staged" && tar -x -f - -C "$staged" && set -- "$staged" &&
  ${MAKE_WAY} && cp -R "$staged/." . && rm -rf "$staged"`
/** For a user other than root. */
const SHARE = 'mkdir -p "$1" && chmod a+rwx "$1"'
const SET_ASIDE = `mkdir -p ${OURS}; at=0; for path; do at=$((at + 1)); mv "$path" ${OURS}/withheld-$at || exit; done`
const PUT_BACK = `at=0; for path; do
  at=$((at + 1)); rm -rf "$path" && mkdir -p "\${path%/*}/" && mv ${OURS}/withheld-$at "$path" || exit
done`
const WITHHOLD = `for path; do [ -e "$path" ] || { echo "the image has no $path"; exit 1; }; rm -rf "$path" || exit; done`

type Input = Parameters<typeof runCommand>[2]

const shell = (
  container: Container,
  user: string | undefined,
  script: string,
  args: ReadonlyArray<string>,
  input?: Input,
) =>
  runCommand(
    { exec: ({ argv }) => container.start({ argv, user }) },
    { argv: ["/bin/sh", "-c", script, "sh", ...args] },
    input,
  )

/** For a step that comes before the agent. */
const mustPass = (what: string, step: ReturnType<typeof shell>) =>
  Effect.tap(step, (result) => (result.code === 0 ? Effect.void : environmentFault(`${what} ${describeExit(result)}`)))

/** `scratch` is a folder of the host's that is removed however Tiltyard ends. */
export const containerSandboxes = Effect.fnUntraced(function* (
  provider: Pick<Sandboxes["Service"], "kind" | "enforces"> & { readonly scratch: string },
  runtime: ContainerRuntime,
  settings: ContainerSettings,
) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const fs = yield* FileSystem
  const ship = yield* makeShipping
  const imageOf = (request: SandboxRequest) => imageFor(request) ?? imageNamed(settings.image ?? DEFAULT_IMAGE, ".")

  function workplaceIn(container: Container, image: ImageConfig, workdir: string, request: SandboxRequest) {
    const agents = [workdir, ...(request.carry ?? [])]
    const isAgents = (path: string) => agents.some((folder) => isWithin(posix.resolve(workdir, path), folder))
    // What lies in the work folder is the agent's to break. Only a program of the image's can be missing.
    const isImages = (program: string) =>
      !(program.includes("/") ? [program] : (image.env.PATH?.split(":") ?? [])).some(isAgents)

    const start: Workplace["exec"] = Effect.fnUntraced(function* (command) {
      const refused = refuseWords(command.argv)
      if (refused) return refused
      const { author, env, user } = command
      if (user && author === "server")
        yield* mustPass("Sharing the work folder", shell(container, ROOT, SHARE, [workdir]))
      const shipment = yield* onHost(ship(command, request))
      const into = `${OURS}/${crypto.randomUUID()}`
      const unpacked = yield* Effect.forEach(shipment.archives, (archive) =>
        mustPass("Copying a script in", shell(container, ROOT, UNPACK, [into, workdir, ...shipment.doubtful], archive)),
      )
      if (author === "task" && unpacked.length > 0) {
        yield* Effect.addFinalizer(() => Effect.ignore(shell(container, ROOT, 'rm -rf "$1"', [into])))
      }
      const words = shipment.argv(into, unpacked[0]?.stdout.split("\n") ?? [])
      const argv = ["/bin/sh", "-c", PRELUDE, "sh", workdir, ...words]
      const started = Effect.flatMap(container.start({ argv, env, user, lasting: author === "server" }), pastFirstLine)
      // With the container still there, the agent has broken its shell or filled it with processes.
      const { line, process } = yield* Effect.catch(started, (fault) =>
        author ? fault : Effect.as(container.check, { line: "", process: unstarted(fault.message) }),
      )
      const [program = ""] = words
      if (line === "missing" && author && isImages(program))
        return yield* environmentFault(`${program}: not found in the image.`)
      return process
    })

    const exec: Workplace["exec"] = (command) => unlessPastLimit(start(command), container.passedLimit)

    const place = Effect.fnUntraced(
      function* (files: Parameters<Workplace["writeFiles"]>[0]) {
        if (typeof files !== "string" && Object.keys(files).length === 0) return
        const staged = yield* scopedFolder(provider.scratch)
        yield* writeOnHost(files, staged, request.folder)
        const archive = tarOf(staged, [".", ...(yield* listTree(staged)).entries.map(({ path }) => path)])
        const placed = shell(container, undefined, PLACE, [workdir, crypto.randomUUID()], archive)
        yield* copying(
          "Placing files",
          Effect.catch(placed, ({ message }) => Effect.as(container.check, { code: 126, stdout: "", stderr: message })),
        )
      },
      Effect.scoped,
      onHost,
    )
    return { exec, writeFiles: place, check: container.check } satisfies Workplace
  }

  /** Gives a way to put the work folder back as it is now. */
  const remember = Effect.fnUntraced(function* (container: Container, workdir: string) {
    const file = join(yield* scopedFolder(provider.scratch), "work.tar")
    const process = yield* container.start({
      argv: ["/bin/sh", "-c", `${ENTER} && exec tar -c -f - .`, "sh", workdir],
      user: ROOT,
    })
    const save = Stream.runForEach(process.stdout, (bytes) =>
      onDisk("The work folder cannot be saved", () => appendFileSync(file, bytes)),
    )
    const [code] = yield* Effect.all([process.exit, save, Stream.runDrain(process.stderr)], {
      concurrency: "unbounded",
    })
    if (code !== 0) return yield* environmentFault(`Saving the work folder exited with code ${code}.`)
    return Stream.mapError(fs.stream(file), (error): Fault => environmentFault(describe(error)))
  })

  const open = Effect.fnUntraced(function* (request: SandboxRequest) {
    const { withhold = [], carry = [] } = request
    const first = yield* runtime.open(imageOf(request), request)
    const { image } = first
    const given = request.workdir ?? (image.workdir.replace(/\/+$/, "") || undefined)
    const workdir = given ?? "/task"
    if (image.user) yield* mustPass("Sharing the work folder", shell(first, ROOT, SHARE, [workdir]))
    if (withhold.length > 0) yield* mustPass("sandbox.withhold", shell(first, ROOT, WITHHOLD, withhold))
    const original = request.reusable && given ? yield* remember(first, workdir) : undefined
    const live = workplaceIn(first, image, workdir, request)
    const clear = `${ENTER} && { ${CLEAR}; }${original ? " && tar -x -f -" : ""}`

    const twin = Effect.gen(function* () {
      yield* Effect.andThen(refuseFullDisk(first.passedLimit), first.check)
      const container = yield* first.twin
      // A copy also fails when the twin is lost, which is not the agent's doing.
      const copy = (what: string, step: ReturnType<typeof shell>) =>
        Effect.tapError(copying(what, step), () => container.check)
      if (withhold.length > 0) yield* mustPass("sandbox.withhold", shell(container, ROOT, SET_ASIDE, withhold))
      for (const path of [workdir, ...carry]) yield* copy(`Copying ${path}`, container.fetch(path))
      if (withhold.length > 0) yield* copy("Putting withheld files back", shell(container, ROOT, PUT_BACK, withhold))
      return workplaceIn(container, image, workdir, request)
    })
    return {
      ...live,
      ...portsOf(live.exec, first.sharesHostNetwork),
      workdir,
      separatesCommands: first.separatesCommands,
      passedLimit: first.passedLimit,
      twin,
      writeFiles: (files, options) =>
        Effect.andThen(
          options?.clear
            ? copying("Clearing the work folder", shell(first, ROOT, clear, [workdir], original))
            : Effect.void,
          live.writeFiles(files),
        ),
    } satisfies Sandbox
  })

  return Sandboxes.of({
    kind: provider.kind,
    enforces: provider.enforces,
    confines: true,
    runsImages: true,
    open: (request) => onHost(open(request)),
    prepare: (request, servers) =>
      Effect.andThen(
        runtime.hold(imageOf(request)),
        onHost(Effect.forEach(servers, (argv) => withoutNpx(argv, request.folder), { discard: true })),
      ),
  })
})
