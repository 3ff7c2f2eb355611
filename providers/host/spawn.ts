/** A process on this machine, in a group of its own that is killed when it exits or its scope closes. */
import { constants } from "node:os"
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

  const input = yield* Queue.unbounded<Uint8Array, Cause.Done>()
  yield* Effect.forkScoped(Effect.ignore(Stream.run(Stream.fromQueue(input), handle.stdin)))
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
export const runOnHost = Effect.fnUntraced(function* (argv: ReadonlyArray<string>, env?: Variables) {
  const spawner = yield* ChildProcessSpawner
  return yield* runCommand(
    { exec: () => Effect.provideService(spawn(argv, env), ChildProcessSpawner, spawner) },
    { argv },
  )
})

export const sendLine = (process: Process, line: string): Effect.Effect<void> =>
  process.write(new TextEncoder().encode(`${line}\n`))

/** Also splits at a carriage return, with which progress bars redraw. */
export const linesOf = (stream: Stream.Stream<Uint8Array>): Stream.Stream<string> =>
  stream.pipe(
    Stream.decodeText(),
    Stream.splitLines,
    Stream.filter((line) => line.trim() !== ""),
  )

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
