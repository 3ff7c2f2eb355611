/** Runs a program in a sandbox to its end, keeping a bounded part of what it prints. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { CommandResult } from "../task/functions.ts"
import type { Command, Sandbox } from "./sandbox.ts"

export const KEPT_CHARACTERS = 2 ** 20

/** Reads a stream to its end, and holds its last characters. */
export function tailOf(stream: Stream.Stream<Uint8Array>, most: number) {
  let kept = ""
  const drain = Stream.runForEach(Stream.decodeText(stream), (text) =>
    Effect.sync(() => {
      kept = (kept + text).slice(-most)
    }),
  )
  return { drain, text: (): string => kept }
}

export const runCommand = Effect.fnUntraced(function* (sandbox: Pick<Sandbox, "exec">, command: Command, input = "") {
  const process = yield* sandbox.exec(command)
  const stdout = tailOf(process.stdout, KEPT_CHARACTERS)
  const stderr = tailOf(process.stderr, KEPT_CHARACTERS)
  if (input !== "") yield* process.write(new TextEncoder().encode(input))
  yield* process.endInput
  const [code] = yield* Effect.all([process.exit, stdout.drain, stderr.drain], { concurrency: "unbounded" })
  return { code, stdout: stdout.text(), stderr: stderr.text() } satisfies CommandResult
}, Effect.scoped)

export function describeExit({ code, stdout, stderr }: CommandResult): string {
  const output = [stdout.trim(), stderr.trim()].filter(Boolean).join("\n")
  return `exited with code ${code}${output && `: ${output}`}`
}
