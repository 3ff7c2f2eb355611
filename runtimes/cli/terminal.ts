/** Shows progress on standard error: one line redrawn on a terminal, and a line every ten seconds in a log. */
import * as Effect from "effect/Effect"
import { RunFailed } from "../../core/errors.ts"
import type { ProgressEvent } from "../../core/progress.ts"
import type { Print } from "./command.ts"
import { Status } from "./status.ts"

const now = (): number => performance.now() / 1000

/** Messages quote servers and models, whose text must not steer the terminal. */
export const plainText = (text: string): string => text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD")

export const openTerminal = Effect.gen(function* () {
  const { stderr, stdout } = process
  const status = new Status()
  let active = false
  let drawn = false

  function erase(): void {
    if (drawn) stderr.write("\r\x1b[K")
    drawn = false
  }

  function draw(): void {
    if (!active) return
    const line = plainText(status.line(now()))
    erase()
    drawn = stderr.isTTY
    stderr.write(drawn ? line.slice(0, (stderr.columns || 80) - 1) : `${line}\n`)
  }

  yield* Effect.addFinalizer(() => Effect.sync(erase))
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(Effect.sleep(stderr.isTTY ? 250 : 10_000), Effect.sync(draw))))

  function onProgress(event: ProgressEvent): void {
    const line = status.take(event, now())
    if (line !== undefined) {
      erase()
      stderr.write(`${plainText(line)}\n`)
    } else if (event.type === "phase" && event.total === undefined) {
      active = true
      draw()
    }
  }

  // A reader such as `head` may leave early, which is no error. The write's callback hears of it too.
  stdout.on("error", () => {})
  const print: Print = (line) =>
    Effect.callback((resume) => {
      active = false
      erase()
      stdout.write(`${line}\n`, (error) => {
        if (!error) return resume(Effect.void)
        if (Reflect.get(error, "code") === "EPIPE") process.exit(0)
        resume(new RunFailed({ message: `Standard output cannot be written: ${error.message}` }))
      })
    })
  return { onProgress, print }
})
