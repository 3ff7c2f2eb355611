/** The kinds of sandbox, and which one a run gets. A new one is one entry here. */
import { fileURLToPath } from "node:url"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { LIMITS, type Sandboxes } from "../core/environment/sandbox.ts"
import { BadInput, type Fault, RunFailed } from "../core/errors.ts"
import { choose } from "../core/problems.ts"
import { notify } from "../core/progress.ts"
import type { Settings } from "../core/run/settings.ts"
import { clearUnfinished } from "../providers/host/installs.ts"
import { apptainerSandboxes } from "../providers/sandboxes/apptainer/apptainer.ts"
import { bubblewrapSandboxes } from "../providers/sandboxes/bubblewrap.ts"
import { clearDocker, dockerSandboxes } from "../providers/sandboxes/docker/docker.ts"
import { clearAbandoned } from "../providers/sandboxes/janitor.ts"
import { processSandboxes } from "../providers/sandboxes/process.ts"
import type { Platform } from "./platform.ts"

export type SandboxSettings = Pick<Settings, "sandbox" | "image" | "imageCache" | "kubernetes" | "ray">

export interface Provider {
  open(
    settings: SandboxSettings,
    needsImages?: boolean,
  ): Effect.Effect<Sandboxes["Service"], Fault, Platform | Scope.Scope>
  /** For a cluster, which is not touched unless it is named: removes what dead runs left there, and names it. */
  clear?(settings: SandboxSettings): Effect.Effect<ReadonlyArray<string>, Fault, Platform>
  /** What to do when it does not work. */
  readonly mend: string
  /** What to do about a limit that the kernel does not enforce, if a cgroup on this machine is not the answer. */
  readonly mendLimits?: string
  /** Whose programs a command uses when it has no image, if not this machine's. */
  readonly host?: string
}

const USER_NAMESPACES = "allow user namespaces (on Ubuntu 24.04: sysctl kernel.apparmor_restrict_unprivileged_userns=0)"

const kubernetes = Effect.promise(() => import("../providers/sandboxes/kubernetes/kubernetes.ts"))
const ray = Effect.promise(() => import("../providers/sandboxes/ray/ray.ts"))

/** The command that a Ray node runs for us. */
const onNodes = () => [
  process.execPath,
  ...("Deno" in globalThis ? ["run", "--allow-all", "--no-lock"] : []),
  fileURLToPath(import.meta.url.replace(/sandboxes(\.\w+)$/, "ray-node$1")),
]

export const sandboxProviders: Readonly<Record<string, Provider>> = {
  bubblewrap: {
    open: () => bubblewrapSandboxes,
    mend: `On Linux, install bubblewrap and util-linux, and ${USER_NAMESPACES}.`,
  },
  docker: {
    open: dockerSandboxes,
    mend: "Start Docker or Podman's service, join its group, or set DOCKER_HOST.",
    mendLimits: "Give the daemon the cgroup controllers memory, pids and cpu.",
  },
  apptainer: {
    open: apptainerSandboxes,
    mend: `On Linux, install apptainer, util-linux and iproute2, and ${USER_NAMESPACES}.`,
  },
  process: { open: () => processSandboxes, mend: "Set TMPDIR to a folder that you can write to." },
  kubernetes: {
    open: (settings) => Effect.flatMap(kubernetes, (loaded) => loaded.kubernetesSandboxes(settings)),
    clear: (settings) => Effect.flatMap(kubernetes, (loaded) => loaded.clearKubernetes(settings)),
    mend: "Set KUBECONFIG to an account that has the role in deploy/rbac.yaml.",
    mendLimits: "Set the kubelets' podPidsLimit, which bounds a burst of processes.",
  },
  ray: {
    open: (settings, images) => Effect.flatMap(ray, (loaded) => loaded.raySandboxes(settings, onNodes(), images)),
    clear: (settings) => Effect.flatMap(ray, (loaded) => loaded.clearRay(settings, onNodes())),
    mend: "Run on a node of the cluster, with RAY_ADDRESS, and with its Python on the PATH or in TILTYARD_RAY_PYTHON.",
    host: "each node",
  },
}

/** The one that `--sandbox` names, if it names any. */
export const providerNamed = (kind: string | undefined): Effect.Effect<Provider | undefined, BadInput> =>
  kind === undefined ? Effect.undefined : choose("sandbox", sandboxProviders, kind)

/** Removes what dead runs left on this machine, and names it. */
export const clearMachine = Effect.map(Effect.all([clearAbandoned, clearDocker, clearUnfinished]), (lists) =>
  lists.flat(),
)

const oneLine = ({ message }: Fault): string => message.replace(/\s+/g, " ")

const forImages = (settings: SandboxSettings) =>
  Effect.catch(dockerSandboxes(settings), (docker) =>
    Effect.mapError(apptainerSandboxes(settings), (apptainer) => {
      const message = `An image needs Docker or Apptainer, and neither works here (${oneLine(docker)}; ${oneLine(apptainer)}).`
      return new RunFailed({ message: `${message} See \`tiltyard doctor\`.` })
    }),
  )

const forHostPrograms = Effect.catch(bubblewrapSandboxes, (fault) =>
  Effect.andThen(
    notify(`Warning: episodes run unconfined, as plain processes, since bubblewrap does not work (${oneLine(fault)}).`),
    processSandboxes,
  ),
)

/** Runs what the model writes, so it never falls back to plain processes. */
const forCode = (settings: SandboxSettings, tools: ReadonlyArray<string>) =>
  Effect.catch(bubblewrapSandboxes, (bubblewrap) =>
    Effect.mapError(dockerSandboxes(settings), (docker) => {
      const why = `neither bubblewrap nor Docker works here (${oneLine(bubblewrap)}; ${oneLine(docker)})`
      const mend = "See `tiltyard doctor`, or pass --sandbox process to run that code unconfined"
      return new RunFailed({ message: `${tools.join(", ")} runs the model's code, and ${why}. ${mend}.` })
    }),
  )

/** `asked` has the keys of `sandbox` that the tasks set, and `codeTools` their tools that run the model's code. */
export const openSandboxes = Effect.fnUntraced(
  function* (settings: SandboxSettings, asked: ReadonlySet<string> = new Set(), codeTools: ReadonlyArray<string> = []) {
    const insideImage = ["withhold", "carry", "workdir", "original"].find((key) => asked.has(key))
    const hasImage = asked.has("image") || asked.has("dockerfile") || settings.image !== undefined
    const withoutImage = codeTools.length > 0 ? forCode(settings, codeTools) : forHostPrograms
    const needsImages = hasImage || insideImage !== undefined
    const byDefault = needsImages ? forImages(settings) : withoutImage
    const named = yield* providerNamed(settings.sandbox)
    const sandboxes: Sandboxes["Service"] = named ? yield* named.open(settings, needsImages) : yield* byDefault
    const { kind, runsImages, enforces } = sandboxes

    if (insideImage && !runsImages) {
      return yield* new BadInput({
        message: `sandbox.${insideImage} names paths in an image, and --sandbox ${kind} runs none.`,
      })
    }
    if (hasImage && !runsImages)
      yield* notify(`Warning: ${kind} runs no image, so commands use this machine's programs.`)
    for (const limit of LIMITS.filter((limit) => asked.has(limit) && !enforces[limit])) {
      yield* notify(`Warning: ${kind} cannot enforce sandbox.${limit} here. \`tiltyard doctor\` says how to mend that.`)
    }
    return sandboxes
  },
  (opening, ...[{ sandbox = "" }]) =>
    Effect.catchTag(opening, "Fault", ({ message }) => {
      const doctor = `tiltyard doctor${sandboxProviders[sandbox]?.clear ? ` --sandbox ${sandbox}` : ""}`
      return new RunFailed({
        message: `The sandbox does not work here: ${message.replace(/\.$/, "")}. See \`${doctor}\`.`,
      })
    }),
)
