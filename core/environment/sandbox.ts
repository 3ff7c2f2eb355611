/** An isolated place to run programs and keep files. A provider supplies it, and its scope is its life. */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Fault } from "../errors.ts"

export interface SandboxRequest {
  readonly network?: boolean | undefined
  /** In bytes. */
  readonly memory?: number | undefined
  /** Host paths to show, read-only. */
  readonly mounts?: ReadonlyArray<string> | undefined
  readonly image?: string | undefined
  readonly dockerfile?: string | undefined
  /** The task file's folder on the host. */
  readonly folder: string
  /** Host paths that hold answers. */
  readonly hidden: ReadonlyArray<string>
}

export interface Command {
  readonly argv: ReadonlyArray<string>
  readonly env?: Readonly<Record<string, string>>
  /**
   * Who wrote the words, which decides whether they may name files of the host. A `server`'s may name
   * any, and the agent is assumed to reach all that it sees. A `task` command's may name those in the
   * task file's folder. Any other command may hold the model's text, and is shown nothing more.
   */
  readonly author?: "server" | "task"
}

/** Both outputs must be read, or the program may block. */
export interface Process {
  write(bytes: Uint8Array): Effect.Effect<void>
  readonly endInput: Effect.Effect<void>
  readonly stdout: Stream.Stream<Uint8Array>
  readonly stderr: Stream.Stream<Uint8Array>
  /** The exit code, or 128 plus the number of the signal. */
  readonly exit: Effect.Effect<number>
  /** Whether it, or something that it started, was killed for the sandbox's memory limit. */
  passedLimit?(): boolean
}

/** Contents by path, or the path of a folder, relative to the task file. */
export type FileSource = string | Readonly<Record<string, string | Uint8Array>>

/** The sandbox works, but what is in it kept the files from being written. */
export class FilesRefused extends Data.TaggedError("FilesRefused")<{ readonly message: string }> {}

export interface Sandbox {
  readonly workdir: string
  /** Starts a program in the work folder. Closing the scope kills it, with all that it started. */
  exec(command: Command): Effect.Effect<Process, Fault, Scope.Scope>
  /** Writes into the work folder, replacing what is in the way; with `clear`, it is emptied first. */
  writeFiles(files: FileSource, options?: { readonly clear?: boolean }): Effect.Effect<void, Fault | FilesRefused>
  /** Fails once the sandbox is lost, which the agent has no way to bring about. */
  readonly check: Effect.Effect<void, Fault>
}

export class Sandboxes extends Context.Service<
  Sandboxes,
  {
    readonly kind: string
    /** Whether a sandbox is kept from the host and from the others. */
    readonly confines: boolean
    open(request: SandboxRequest): Effect.Effect<Sandbox, Fault, Scope.Scope>
  }
>()("tiltyard/Sandboxes") {}
