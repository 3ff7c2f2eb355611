/** Lines from a person at a terminal, or from a pipe. */
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import { plainText } from "../cli/terminal.ts"

export interface Keyboard {
  /** Gives nothing once the input has ended. */
  ask(prompt: string): Effect.Effect<string | undefined>
  /** Gives the words that may stand last in a line, after `before`. */
  wordsAfter: (before: string) => ReadonlyArray<string>
}

export const openKeyboard = Effect.fnUntraced(function* (output: NodeJS.WriteStream) {
  const terminal = Boolean(process.stdin.isTTY && output.isTTY)
  function completer(line: string): [Array<string>, string] {
    const word = /[^\s(,]*$/.exec(line)?.[0] ?? ""
    const before = line.slice(0, line.length - word.length)
    const words = keyboard.wordsAfter(before).map(plainText)
    return [words.filter((each) => each.startsWith(word)), word]
  }
  const reader = yield* Effect.acquireRelease(
    Effect.sync(() => createInterface({ input: process.stdin, output, terminal, completer, crlfDelay: Infinity })),
    (reader) => Effect.sync(() => reader.close()),
  )
  // In raw mode the terminal sends no signal of its own.
  reader.on("SIGINT", () => process.kill(process.pid, "SIGINT"))
  let isOpen = true
  reader.on("close", () => {
    isOpen = false
  })
  const lines = reader[Symbol.asyncIterator]()
  let ahead = 0
  reader.on("line", () => ahead++)

  const keyboard: Keyboard = {
    wordsAfter: () => [],
    ask: (prompt) =>
      Effect.promise(async () => {
        const waits = Boolean(process.stdin.isTTY) && isOpen && ahead === 0
        reader.setPrompt(prompt)
        if (waits) reader.prompt(true)
        const { done, value } = await lines.next()
        ahead--
        // So that what came from a pipe, or was typed ahead, stands above its result.
        if (done ? waits : !waits) output.write(done ? "\n" : `${prompt}${plainText(value)}\n`)
        return done ? undefined : value
      }),
  }
  return keyboard
})
