/**
 * Containers with no daemon and no root. A sandbox is a writable overlay on its image and a network, which a process
 * out of its sight holds open. Each command is an `apptainer exec` on them, with processes of its own.
 */
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type { SandboxRequest } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import type { FirstContainer, Start } from "../containers/container.ts"
import { type ContainerSettings, containerSandboxes } from "../containers/container-sandboxes.ts"
import type { ImageSource } from "../containers/image-source.ts"
import { mountsOf } from "../containers/mounts.ts"
import { asRoot } from "../containers/shell.ts"
import { COPY_LIVE } from "../files.ts"
import { startHolder } from "../holder.ts"
import { attempt, userIn, which } from "../host-paths.ts"
import { makeSites, onDisk } from "../site.ts"
import type { FolderImage } from "./build.ts"
import { enter, HOSTS, makeSkeleton } from "./enter.ts"
import { apptainerImages } from "./images.ts"
import { refusals } from "./refusals.ts"
import { inRoot } from "./root-folder.ts"

/** Where an overlay cannot be mounted, as before Linux 5.11, the image is copied. */
const MAKE_ROOT = `cd "$1"
mount -t overlay -o lowerdir=image:skeleton,upperdir=upper,workdir=overlay,userxattr overlay root 2>/dev/null ||
  { cp -a --reflink=auto image/. root; cp -an skeleton/. root 2>/dev/null || :; cp -a upper/. root; }
cd /`
const LOOPBACK_UP = "ip link set lo up 2>/dev/null || ifconfig lo up"
const NEW_NAMESPACES = ["unshare", "--map-root-user", "--mount"]

const LIVE = "/.tiltyard/live"
const FETCH = `${COPY_LIVE}
rm -rf "$1" && mkdir -p "\${1%/*}/" && copy "${LIVE}$1" "$1"`

export const apptainerSandboxes = Effect.fnUntraced(function* (settings: ContainerSettings) {
  const apptainer = which("apptainer")
  if (!apptainer) return yield* environmentFault("apptainer is not installed")
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  // Fails where the kernel forbids user namespaces.
  yield* Effect.scoped(startHolder([...NEW_NAMESPACES, "--net"], LOOPBACK_UP))
  const sites = yield* makeSites(false)
  const images = yield* apptainerImages(apptainer, settings.imageCache)

  const startContainer = Effect.fnUntraced(function* (
    image: FolderImage,
    request: SandboxRequest,
    namespaces: Array<string>,
  ) {
    const site = yield* sites.open(request)
    const at = (...path: Array<string>) => join(site.folder, ...path)
    const mounts = mountsOf(request)
    yield* onDisk("A sandbox's folder cannot be made", () => {
      makeSkeleton(at("skeleton"))
      for (const path of ["upper/etc", "overlay", "root", "empty", `skeleton${LIVE}`])
        mkdirSync(at(path), { recursive: true })
      symlinkSync(image.root, at("image"))
      writeFileSync(at("upper/etc/hosts"), request.network ? readFileSync("/etc/hosts") : HOSTS)
      for (const { path, isFolder } of mounts.filter(({ covered }) => !covered)) {
        mkdirSync(at("skeleton", isFolder ? path : dirname(path)), { recursive: true })
        if (!isFolder) writeFileSync(at("skeleton", path), "")
      }
    })
    const holder = yield* startHolder(
      namespaces,
      `${MAKE_ROOT}\n${namespaces.includes("--net") ? LOOPBACK_UP : ""}`,
      site.folder,
    )
    const joining = [
      "nsenter",
      `--target=${holder.pid}`,
      "--user",
      "--mount",
      ...(request.network ? [] : ["-n"]),
      "--preserve-credentials",
    ]
    const shown = mounts.map(
      ({ path, isFolder, covered }) => [covered ? (isFolder ? at("empty") : "/dev/null") : path, path] as const,
    )

    const start = Effect.fnUntraced(function* ({ argv, env, user = image.config.user }: Start, binds = shown) {
      yield* holder.check
      const [name = ""] = user.split(":")
      const passwd = attempt(() => readFileSync(inRoot(image.root, "/etc/passwd"), "utf8")) ?? ""
      const found = userIn(passwd, name === "" || name === "root" ? "0" : name)
      if (!found) return yield* environmentFault(`There is no user "${name}" in the image.`)
      const { uid, home } = found
      const variables = { HOME: home, ...image.config.env, ...env }
      const entered = enter({
        apptainer,
        root: at("root"),
        settings: at("settings"),
        uid,
        env: variables,
        binds,
        backstop: site.backstop,
      })
      return yield* site.spawn([...joining, ...entered.words, ...argv], entered.env)
    })
    return { root: at("root"), joining, start, check: holder.check, passedLimit: site.passedLimit }
  }, onHost)

  const open = Effect.fnUntraced(function* (source: ImageSource, request: SandboxRequest) {
    const image = yield* images.get(source)
    const first = yield* startContainer(image, request, [...NEW_NAMESPACES, ...(request.network ? [] : ["--net"])])
    const twin = Effect.gen(function* () {
      const container = yield* startContainer(image, { ...request, disk: undefined }, [
        ...first.joining,
        "unshare",
        "--mount",
      ])
      const seeingFirst = { start: (start: Start) => container.start(start, [[first.root, LIVE]]) }
      return { ...container, fetch: (path: string) => asRoot(seeingFirst, FETCH, [path]) }
    })
    return {
      ...first,
      image: image.config,
      separatesCommands: true,
      sharesHostNetwork: request.network === true,
      twin,
    } satisfies FirstContainer
  })

  const provider = { kind: "apptainer", enforces: sites.enforces, scratch: sites.root, refusals }
  return yield* containerSandboxes(provider, { open, hold: images.get }, settings)
})
