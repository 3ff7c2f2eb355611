/** Runs a program in a sandbox to its end, keeping a bounded part of what it prints. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import type { Fault } from "../errors.ts"
import type { CommandResult } from "../task/functions.ts"
import type { Command, Process, Workplace } from "./sandbox.ts"

export const KEPT_CHARACTERS = 2 ** 20

/** Reads a stream to its end, and holds its last characters. */
function tailOf(stream: Stream.Stream<Uint8Array>, most: number) {
  let kept = ""
  const drain = Stream.runForEach(Stream.decodeText(stream), (text) =>
    Effect.sync(() => {
      kept = (kept + text).slice(-most)
    }),
  )
  return { drain, text: (): string => kept }
}

export const runCommand = Effect.fnUntraced(function* (
  sandbox: Pick<Workplace, "exec">,
  command: Command,
  input: string | Stream.Stream<Uint8Array, Fault> = "",
) {
  const process = yield* sandbox.exec(command)
  const stdout = tailOf(process.stdout, KEPT_CHARACTERS)
  const stderr = tailOf(process.stderr, KEPT_CHARACTERS)
  const bytes = typeof input === "string" ? Stream.make(new TextEncoder().encode(input)) : input
  const feed = Effect.andThen(Stream.runForEach(bytes, process.write), process.endInput)
  const [code] = yield* Effect.raceFirst(
    Effect.andThen(feed, Effect.never),
    Effect.all([process.exit, stdout.drain, stderr.drain], { concurrency: "unbounded" }),
  )
  return { code, stdout: stdout.text(), stderr: stderr.text() } satisfies CommandResult
}, Effect.scoped)

/** Gives a wait for a long-lived process to end, which says how it did, with its last words. */
export const lastWords = Effect.fnUntraced(function* (process: Process) {
  const stderr = tailOf(process.stderr, 2000)
  const draining = yield* Effect.forkScoped(stderr.drain)
  return Effect.map(Effect.tap(process.exit, Fiber.join(draining)), (code) =>
    describeExit({ code, stdout: "", stderr: stderr.text() }),
  )
})

export function describeExit({ code, stdout, stderr }: CommandResult): string {
  const output = [stdout.trim(), stderr.trim()].filter(Boolean).join("\n")
  return `exited with code ${code}${output && `: ${output}`}`
}
