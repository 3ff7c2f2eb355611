/** A process on this machine, in a group of its own that is killed when it exits or its scope closes. */
import { createHash } from "node:crypto"
import { existsSync, readlinkSync } from "node:fs"
import { constants, hostname } from "node:os"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as ChildProcess from "effect/process/ChildProcess"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { runCommand } from "../../core/environment/command.ts"
import type { Process } from "../../core/environment/sandbox.ts"
import { describe, environmentFault } from "../../core/errors.ts"

export interface HostProcess extends Process {
  readonly pid: number
  isRunning(): boolean
}

export type Variables = Readonly<Record<string, string | undefined>>

/** A process that left its group can hold the pipes open for ever. What was already written takes less than this. */
const DRAIN = "2 seconds"

export const spawn = Effect.fnUntraced(function* (argv: ReadonlyArray<string>, env: Variables = process.env) {
  const [program = "", ...args] = argv
  const spawner = yield* ChildProcessSpawner
  // Being detached also keeps a terminal's Ctrl-C from it, so that things end in the order of their scopes.
  const options = { env, extendEnv: false, detached: true, killSignal: "SIGKILL" } as const
  const handle = yield* spawner
    .spawn(ChildProcess.make(program, args, options))
    .pipe(
      Effect.mapError((error) => environmentFault(`${program} cannot be started: ${describe(error.cause ?? error)}`)),
    )

  const input = yield* Queue.bounded<Uint8Array, Cause.Done>(64)
  const feed = Effect.ignore(Stream.run(Stream.fromQueue(input), handle.stdin))
  yield* Effect.forkScoped(Effect.ensuring(feed, Queue.shutdown(input)))
  const exited = yield* handle.exitStatus.pipe(
    Effect.map((status) => (status._tag === "Exited" ? status.code : 128 + signalNumber(status.signal))),
    Effect.orElseSucceed(() => 255),
    Effect.tap(() => Effect.sync(() => kill(-handle.pid))),
    Effect.forkScoped,
  )
  const exit = Fiber.join(exited)
  const output = <E>(stream: Stream.Stream<Uint8Array, E>) =>
    Stream.interruptWhen(Stream.ignore(stream), Effect.andThen(exit, Effect.sleep(DRAIN)))
  return {
    pid: handle.pid,
    isRunning: () => exited.pollUnsafe() === undefined,
    write: (bytes) => Effect.asVoid(Queue.offer(input, bytes)),
    endInput: Effect.asVoid(Queue.end(input)),
    stdout: output(handle.stdout),
    stderr: output(handle.stderr),
    exit,
  } satisfies HostProcess
})

/** Runs a program on this machine to its end. */
export const runOnHost = Effect.fnUntraced(function* (argv: ReadonlyArray<string>, env?: Variables, input = "") {
  const spawner = yield* ChildProcessSpawner
  return yield* runCommand(
    { exec: () => Effect.provideService(spawn(argv, env), ChildProcessSpawner, spawner) },
    { argv },
    input,
  )
})

/** A shell's line that removes the folder `$1`, even if parts of it were made unreadable. */
export const REMOVE_FOLDER = `rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1"; rm -rf "$1"; }`

export const removeFolder = (folder: string) => Effect.asVoid(runOnHost(["/bin/sh", "-c", REMOVE_FOLDER, "sh", folder]))

export const bytesIn = (folder: string) =>
  Effect.map(runOnHost(["du", "-sk", folder]), ({ stdout }) => Number.parseInt(stdout, 10) * 1024)

export const sendLine = (process: Process, line: string): Effect.Effect<void> =>
  process.write(new TextEncoder().encode(`${line}\n`))

/** Also splits at a carriage return, with which progress bars redraw. */
export const linesOf = <E>(stream: Stream.Stream<Uint8Array, E>): Stream.Stream<string, E> =>
  stream.pipe(
    Stream.decodeText(),
    Stream.splitLines,
    Stream.filter((line) => line.trim() !== ""),
  )

const PID_NAMESPACE = "/proc/self/ns/pid"

/** Names the place where process ids mean what they mean here. Containers may share a host's name and its folders. */
export const machineId: string = createHash("sha256")
  .update(hostname() + (existsSync(PID_NAMESPACE) ? readlinkSync(PID_NAMESPACE) : ""))
  .digest("hex")
  .slice(0, 8)

/** Marks what this process holds. */
export const OWNER = `${process.pid}@${machineId}`

/** An owner on another machine may be alive for all we know. */
export function isGone(owner: string): boolean {
  const [pid, machine] = owner.split("@")
  return machine === machineId && !isAlive(Number(pid))
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return Reflect.get(Object(error), "code") === "EPERM"
  }
}

const signalNumber = (name: string): number => Number(Reflect.get(constants.signals, name) ?? 0)

/** A negative number names a group. */
export function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL")
  } catch {
    // It had already ended.
  }
}
