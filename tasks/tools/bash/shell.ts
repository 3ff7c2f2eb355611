/** A lasting shell in a sandbox. A command is over when the shell has reported so in both of its outputs. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import type { Sandbox } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import type { Running } from "../resident.ts"
import { Ends } from "./ends.ts"
import * as scripts from "./scripts.ts"

export interface Printed {
  readonly stdout: string
  readonly stderr: string
  /** Absent if the shell did not get to say. */
  readonly code: number | undefined
  /** The shell's folder when the command began, and the one that it started in. */
  readonly folder: string
  readonly home: string
}

interface Settings {
  /** Characters kept of each output of a command. */
  readonly output: number
  /** For the data of each process. */
  readonly memory: number | undefined
  /** Runs first, unseen. */
  readonly startup: string
}

const LONGEST_REPORT = 8192

/** Gives a function that takes a stream's text piece by piece, and parts it into output and reports. */
export function splitReports(mark: string, onText: (text: string) => void, onReport: (report: string) => void) {
  let held = ""
  return (piece: string): void => {
    let text = held + piece
    for (;;) {
      const at = text.indexOf(mark)
      const end = at < 0 ? -1 : text.indexOf("\0", at)
      if (end < 0) {
        const from = at < 0 ? text.lastIndexOf(mark.charAt(0)) : at
        const isOpen = at < 0 ? from >= 0 && mark.startsWith(text.slice(from)) : text.length - at < LONGEST_REPORT
        held = isOpen ? text.slice(from) : ""
        onText(isOpen ? text.slice(0, from) : text)
        return
      }
      onText(text.slice(0, at))
      onReport(text.slice(at + mark.length, end))
      text = text.slice(end + 1)
    }
  }
}

export const startShell = Effect.fnUntraced(function* (sandbox: Sandbox, { output, memory, startup }: Settings) {
  const process = yield* sandbox.exec({ argv: scripts.ARGV })
  const write = (text: string) => process.write(new TextEncoder().encode(text))
  const nonce = crypto.randomUUID()
  const settled = Latch.makeUnsafe(false)
  // What jobs print between commands goes to `coming`, and is shown with the next.
  const channel = () => ({ coming: new Ends(output), came: undefined as Ends | undefined })
  const [stdout, stderr] = [channel(), channel()]
  let id = 0
  let hasJobs = false
  let code: number | undefined
  let exitCode: number | undefined
  let [folder, nextFolder] = ["", ""]

  function read(stream: Stream.Stream<Uint8Array>, into: typeof stdout) {
    const onReport = (report: string) => {
      const [which, number, lastJob, ...path] = report.split(" ")
      if (which === "end") exitCode = Number(number)
      else if (which !== String(id)) return
      hasJobs ||= Boolean(lastJob)
      if (into.came) return
      into.came = into.coming
      into.coming = new Ends(output)
      if (into === stdout && which !== "end") [code, nextFolder] = [Number(number), path.join(" ")]
      if (stdout.came && stderr.came) settled.openUnsafe()
    }
    const take = splitReports(scripts.markOf(nonce), (text) => into.coming.add(text), onReport)
    return Stream.runForEach(Stream.decodeText(stream), (text) => {
      take(text)
      // A flood is slowed, or reading it would take this process's time from every other episode.
      return into.coming.isFull ? Effect.sleep(into.came ? 50 : 1) : Effect.void
    })
  }
  const reading = Effect.all([process.exit, read(process.stdout, stdout), read(process.stderr, stderr)], {
    concurrency: "unbounded",
  })
  yield* Effect.forkScoped(
    Effect.flatMap(reading, ([exit]) => {
      exitCode ??= exit
      return settled.open
    }),
  )

  const printed = ({ came, coming }: typeof stdout) => String(came ?? coming)
  const failed = (what: string) =>
    environmentFault(`${what}: ${printed(stdout)}${printed(stderr)}`.trim().slice(0, 2000))
  yield* write(`${scripts.supervisor(nonce, memory && Math.ceil(memory / 1024))}\n${scripts.setUp(nonce)}`)
  yield* settled.await
  if (exitCode !== undefined) return yield* failed(`The shell did not start, and exited with code ${exitCode}`)
  const [pid, home] = [String(code), nextFolder]

  const shell: Running<scripts.Line, Printed> = {
    send: (line) =>
      Effect.suspend(() => {
        stdout.came = stderr.came = code = undefined
        folder = nextFolder
        if (exitCode === undefined) settled.closeUnsafe()
        return write(scripts.run(pid, ++id, line))
      }),
    settled: settled.await,
    interrupt: (round) => write(scripts.interrupt(pid, id, round < 2 ? "INT" : "KILL")),
    reply: () => ({ stdout: printed(stdout), stderr: printed(stderr), code, folder, home }),
    exitCode: () => exitCode,
    hasJobs: () => hasJobs,
    kill: Effect.suspend(() =>
      exitCode === undefined ? Effect.andThen(write(scripts.end(pid)), settled.await) : Effect.void,
    ),
  }
  if (startup) {
    yield* Effect.andThen(shell.send({ command: startup, closed: false, merged: true, last: true }), shell.settled)
    if (code !== 0) return yield* failed(`The shell's startup command exited with code ${code ?? exitCode}`)
  }
  return shell
})
