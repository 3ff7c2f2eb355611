/** The command line. Exit 0: done. Exit 1: the work failed. Exit 2: bad input. Exit 130: interrupted. */
import { existsSync, statSync } from "node:fs"
import { parseEnv } from "node:util"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { BadInput, RunFailed } from "../../core/errors.ts"
import { suggest } from "../../core/problems.ts"
import { Progress } from "../../core/progress.ts"
import { platform } from "../platform.ts"
import { type Command, helpFor, readWords } from "./command.ts"
import { SYNOPSES } from "./synopses.ts"
import { openTerminal, plainText } from "./terminal.ts"

const commands: Record<keyof typeof SYNOPSES, () => Promise<Command>> = {
  init: async () => (await import("./init.ts")).init,
  check: async () => (await import("./check.ts")).check,
  play: async () => (await import("./play.ts")).play,
  eval: async () => (await import("./eval.ts")).evaluate,
  train: async () => (await import("./train.ts")).train,
  view: async () => (await import("./view.ts")).view,
  compare: async () => (await import("./compare.ts")).compare,
  regrade: async () => (await import("./regrade.ts")).regrade,
  export: async () => (await import("./export.ts")).exportRun,
  serve: async () => (await import("./serve.ts")).serve,
  try: async () => (await import("./try.ts")).tryTool,
  tools: async () => (await import("./tools.ts")).tools,
  prepare: async () => (await import("./prepare.ts")).prepare,
  doctor: async () => (await import("./doctor.ts")).doctor,
  clean: async () => (await import("./clean.ts")).clean,
}

const HELP = [
  "Train tool-using agents by reinforcement learning.\n",
  ...Object.entries(SYNOPSES).map(
    ([name, { argument, summary }]) => `  tiltyard ${`${name} ${argument}`.padEnd(23)}${summary}`,
  ),
  "\nEach command takes --help.",
].join("\n")

const isCommand = (word: string): word is keyof typeof commands => Object.hasOwn(commands, word)

const isHelp = (word: string): boolean => word === "--help" || word === "-h"

const readDotEnv = Effect.gen(function* () {
  // Some people call their Python environment `.env`.
  if (!existsSync(".env") || !statSync(".env").isFile()) return
  const { readText } = yield* Effect.promise(() => import("../../tasks/document.ts"))
  for (const [name, value] of Object.entries(parseEnv(yield* readText(".env")))) process.env[name] ??= value
})

const dispatch = Effect.fnUntraced(function* ([name = "help", ...words]: Array<string>) {
  const { onProgress, print } = yield* openTerminal
  if (name === "help" || isHelp(name)) return yield* print(HELP)
  if (!isCommand(name))
    return yield* new BadInput({ message: `Unknown command "${name}".${suggest(name, Object.keys(commands))}` })
  const command = yield* Effect.promise(commands[name])
  const own = words.includes("--") ? words.slice(0, words.indexOf("--")) : words
  if (own.some(isHelp)) return yield* print(helpFor(name, command))
  const { argument, values, passed } = yield* readWords(name, command, words)
  yield* readDotEnv.pipe(
    Effect.andThen(() => command.run(argument, values, print, passed)),
    Effect.provideService(Progress, onProgress),
    Effect.provide(platform),
  )
}, Effect.scoped)

/** `before` goes in front of the process's own arguments. */
export function main(before: ReadonlyArray<string> = []): void {
  const fiber = Effect.runFork(dispatch([...before, ...process.argv.slice(2)]))
  let signalled = false
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    process.on(signal, () => {
      if (!signalled) console.error("\nStopping.")
      signalled = true
      fiber.interruptUnsafe()
    })
  }
  fiber.addObserver((exit) => {
    // A task's own function may have left a timer or a socket, so the process is ended outright.
    const leave = (code: number, message = "") => process.stderr.write(message, () => process.exit(code))
    if (Exit.isSuccess(exit)) return leave(0)
    if (signalled) return leave(130)
    const error = Cause.squash(exit.cause)
    const expected = error instanceof BadInput || error instanceof RunFailed
    return leave(
      error instanceof BadInput ? 2 : 1,
      `${plainText(expected ? error.message : Cause.pretty(exit.cause))}\n`,
    )
  })
}
