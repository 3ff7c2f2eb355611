/** Sandboxes on any container runtime. An image needs a shell, `tar` and the usual small tools, and nothing of ours. */
import { appendFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Stream from "effect/Stream"
import { type Sandbox, Sandboxes, type SandboxRequest } from "../../../core/environment/sandbox.ts"
import { describe, environmentFault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { CLEAR, copying } from "../files.ts"
import { portsOf } from "../ports.ts"
import { onDisk, scopedFolder } from "../site.ts"
import { type Container, type ContainerRuntime, ROOT } from "./container.ts"
import { DEFAULT_IMAGE, imageFor, imageNamed } from "./image-source.ts"
import { asRoot, ENTER, shareFolder } from "./shell.ts"
import { withoutNpx } from "./shipping.ts"
import { makeTwin, withholdFrom } from "./twin.ts"
import { makeWorkplaces } from "./workplace.ts"

export interface ContainerSettings {
  /** For a task that names none. */
  readonly image?: string | undefined
  /** In bytes. */
  readonly imageCache: number
}

/** `scratch` is a folder of the host's that is removed however Tiltyard ends. */
export const containerSandboxes = Effect.fnUntraced(function* (
  {
    scratch,
    ...provider
  }: Pick<Sandboxes["Service"], "kind" | "enforces" | "refusals" | "isFull"> & { readonly scratch: string },
  runtime: ContainerRuntime,
  settings: ContainerSettings,
) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const fs = yield* FileSystem
  const workplaceIn = yield* makeWorkplaces(scratch)
  const imageOf = (request: SandboxRequest) => imageFor(request) ?? imageNamed(settings.image ?? DEFAULT_IMAGE, ".")

  /** Gives the work folder as it is now, as a tar archive. */
  const remember = Effect.fnUntraced(function* (container: Container, workdir: string) {
    const file = join(yield* scopedFolder(scratch), "work.tar")
    const argv = ["/bin/sh", "-c", `${ENTER} && exec tar -c -f - .`, "sh", workdir]
    const process = yield* container.start({ argv, user: ROOT })
    const save = Stream.runForEach(process.stdout, (bytes) =>
      onDisk("The work folder cannot be saved", () => appendFileSync(file, bytes)),
    )
    const [code] = yield* Effect.all([process.exit, save, Stream.runDrain(process.stderr)], { concurrency: 3 })
    if (code !== 0) return yield* environmentFault(`Saving the work folder exited with code ${code}.`)
    return Stream.mapError(fs.stream(file), (error) => environmentFault(describe(error)))
  })

  const open = Effect.fnUntraced(function* (request: SandboxRequest) {
    const first = yield* runtime.open(imageOf(request), request)
    const { image } = first
    const given = request.workdir ?? (image.workdir.replace(/\/+$/, "") || undefined)
    const workdir = given ?? "/task"
    const setup = { image, workdir, request }
    if (image.user) yield* shareFolder(first, workdir)
    yield* withholdFrom(first, request.withhold)
    const original = request.reusable && given ? yield* remember(first, workdir) : undefined
    const restore = `${ENTER} && { ${CLEAR}; }${original ? " && tar -x -p -f -" : ""}`
    const clear = copying("Clearing the work folder", asRoot(first, restore, [workdir], original))
    const live = workplaceIn(first, setup, false)
    return {
      ...live,
      ...portsOf(live.exec, first.sharesHostNetwork),
      workdir,
      separatesCommands: first.separatesCommands,
      passedLimit: first.passedLimit,
      ...(first.stalledMillis && { stalledMillis: first.stalledMillis }),
      isWorn: () => first.isWorn?.() ?? false,
      twin: Effect.map(makeTwin(first, setup), (twin) => workplaceIn(twin, setup, true)),
      writeFiles: (files, options) => Effect.andThen(options?.clear ? clear : Effect.void, live.writeFiles(files)),
    } satisfies Sandbox
  })

  const prepare = Effect.fnUntraced(function* (request: SandboxRequest, servers: ReadonlyArray<ReadonlyArray<string>>) {
    yield* runtime.hold(imageOf(request))
    for (const argv of servers) {
      if (argv[0] === "uvx")
        yield* notify(`Warning: \`${argv.join(" ")}\` is not fetched for a container. Install it in the image.`)
      yield* withoutNpx(argv, request.folder)
    }
  }, onHost)

  return Sandboxes.of({
    ...provider,
    confines: true,
    runsImages: true,
    open: (request) => onHost(open(request)),
    prepare,
  })
})
