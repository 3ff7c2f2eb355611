/** The little that each container runtime supplies. Files, scripts and twins are built on it once, for all. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as z from "zod"
import type { FilesRefused, Process, Sandbox, SandboxRequest } from "../../../core/environment/sandbox.ts"
import type { Fault } from "../../../core/errors.ts"
import type { CommandResult } from "../../../core/task/functions.ts"
import type { ImageSource } from "./image-source.ts"

/** What an image says about how to run in it. */
export interface ImageConfig {
  readonly env: Readonly<Record<string, string>>
  readonly workdir: string
  /** Empty for root. */
  readonly user: string
}

export interface Start {
  readonly argv: ReadonlyArray<string>
  readonly env?: Readonly<Record<string, string>> | undefined
  /** The image's own by default. */
  readonly user?: string | undefined
  /** It is to end with the container, and needs no killing of its own. */
  readonly lasting?: boolean
}

export interface Container extends Pick<Sandbox, "check" | "passedLimit"> {
  start(start: Start): Effect.Effect<Process, Fault, Scope.Scope>
}

export interface Twin extends Container {
  /** Makes a path here what it is in the first container, relying on no program there. */
  fetch(path: string): Effect.Effect<CommandResult, Fault>
}

export interface FirstContainer
  extends Container,
    Pick<Sandbox, "separatesCommands" | "sharesHostNetwork" | "stalledMillis" | "isWorn"> {
  readonly image: ImageConfig
  /** Another from the untouched image, on this one's network. */
  readonly twin: Effect.Effect<Twin, Fault | FilesRefused, Scope.Scope>
}

export interface ContainerRuntime {
  open(image: ImageSource, request: SandboxRequest): Effect.Effect<FirstContainer, Fault, Scope.Scope>
  /** Gets the image to wherever it may run, and keeps it there for as long as the scope lasts. */
  hold(image: ImageSource): Effect.Effect<unknown, Fault, Scope.Scope>
}

export const ROOT = "0"

/** Enough to install packages and to change user. */
export const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "NET_BIND_SERVICE"]

export const OciConfig = z.object({
  Env: z.array(z.string()).nullish(),
  WorkingDir: z.string().optional(),
  User: z.string().optional(),
})

export const fromOci = ({ Env, WorkingDir = "", User = "" }: z.output<typeof OciConfig>): ImageConfig => ({
  env: Object.fromEntries((Env ?? []).map((pair) => pair.split(/=(.*)/s, 2))),
  workdir: WorkingDir,
  user: /^(root|0)?(:|$)/.test(User) ? "" : User,
})
