/** Our side of `snippets/runner.py`: a warm Python in a sandbox, which runs one snippet at a time. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { lastWords } from "../../../core/environment/command.ts"
import type { Limit, Sandbox } from "../../../core/environment/sandbox.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { programWords } from "../../workers/programs.ts"

export interface RunnerSettings {
  readonly python: string
  readonly memory: number
  readonly outputBytes: number
  readonly preload: ReadonlyArray<string>
  readonly nests: boolean
}

export interface Snippet {
  readonly code: string
  readonly stdin: string
  readonly seconds: number
  /** Whether the common modules' names are there already. */
  readonly preamble: boolean
}

export interface Ran {
  readonly stdout: string
  readonly stderr: string
  /** Its exit code, a signal's negative number, or the limit that ended it. */
  readonly end: number | "time" | "output" | Limit
}

/** Tracebacks are to give the lines that they do in VerlTool, where this many come before the model's. */
const linesBefore = (preamble: boolean) => "\n".repeat(preamble ? 81 : 45)

/** Or numerical libraries would start a thread for each core, in every snippet. */
export const ONE_THREAD = { OPENBLAS_NUM_THREADS: "1", OMP_NUM_THREADS: "1", MKL_NUM_THREADS: "1" }

export const START_SECONDS = 120
export const KILLED = -9
const LONGEST_LINE = 4096

export const startRunner = Effect.fnUntraced(function* (sandbox: Sandbox, { python, ...settings }: RunnerSettings) {
  const argv = [python, ...programWords("tiltyard.tools.snippets.runner"), JSON.stringify(settings)]
  const process = yield* sandbox.exec({ argv, env: ONE_THREAD, author: "server", nests: settings.nests })
  const ended = yield* lastWords(process)
  const pull = yield* Stream.toPull(process.stdout)
  const stopped = Effect.flatMap(ended, (how) => environmentFault(`${python} ${how}`))
  const morePieces = Effect.catch(pull, () => stopped)
  let unread = Buffer.alloc(0)

  const readAtLeast = Effect.fnUntraced(function* (count: number) {
    const parts: Array<Uint8Array> = [unread]
    for (let have = unread.length; have < count; )
      for (const part of yield* morePieces) {
        parts.push(part)
        have += part.length
      }
    if (parts.length > 1) unread = Buffer.concat(parts)
  })

  const take = Effect.fnUntraced(function* (count: number) {
    if (unread.length < count) yield* readAtLeast(count)
    const taken = unread.subarray(0, count)
    unread = unread.subarray(count)
    return taken
  })

  const takeLine = Effect.gen(function* () {
    while (!unread.includes("\n") && unread.length < LONGEST_LINE) yield* readAtLeast(unread.length + 1)
    return (yield* take(unread.indexOf("\n") + 1)).toString().trim()
  })

  yield* Effect.timeoutOrElse(takeLine, {
    duration: START_SECONDS * 1000,
    orElse: () => environmentFault(`${python} did not start in ${START_SECONDS} s.`),
  })

  /** After a failure or an interruption, this runner is of no more use. */
  return Effect.fnUntraced(function* ({ code, stdin, seconds, preamble }: Snippet): Effect.fn.Return<Ran, Fault> {
    const [source, input] = [Buffer.from(`${linesBefore(preamble)}${code}\n`), Buffer.from(stdin)]
    const head = `${seconds} ${Number(preamble)} ${source.length} ${input.length}\n`
    yield* process.write(Buffer.concat([Buffer.from(head), source, input]))
    const [, how, outBytes, errBytes, folder] = /^(time|output|-?\d+) (\d+) (\d+) (.*)$/.exec(yield* takeLine) ?? []
    const [out, err] = [Number(outBytes), Number(errBytes)]
    if (!how || Math.max(out, err) > settings.outputBytes)
      return yield* environmentFault(`${python} answered nonsense.`)
    // As Python reads a pipe in text mode.
    const text = (bytes: Buffer) => bytes.toString().replace(/\r\n?/g, "\n").replaceAll(`File "${folder}/`, 'File "')
    const end = how === "time" || how === "output" ? how : Number(how)
    return { stdout: text(yield* take(out)), stderr: text(yield* take(err)), end }
  })
})

export type Runner = Effect.Success<ReturnType<typeof startRunner>>
