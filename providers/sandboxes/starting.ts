/** Telling a command that failed from a sandbox that did not let it start. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { lastWords } from "../../core/environment/command.ts"
import type { Process, Sandbox } from "../../core/environment/sandbox.ts"
import { environmentFault, type Fault } from "../../core/errors.ts"

const NEWLINE = 10
const LONGEST_LINE = 4096
const LONGEST_WORD = 32_000

/** A shell in front of each command prints one line to say that it got in. Whatever fails before that is a fault. */
export const pastFirstLine = Effect.fnUntraced(function* <P extends Process>(process: P) {
  const pull = yield* Stream.toPull(process.stdout)
  let head = Buffer.alloc(0)
  while (!head.includes(NEWLINE) && head.length < LONGEST_LINE) {
    const next = yield* Effect.option(pull)
    if (next._tag === "None") {
      const how = yield* Effect.flatten(lastWords(process))
      return yield* environmentFault(`The sandbox did not start a command: it ${how} ${head}`.trim())
    }
    head = Buffer.concat([head, ...next.value])
  }
  const end = head.indexOf(NEWLINE)
  const stdout = Stream.concat(Stream.make(head.subarray(end + 1)), Stream.fromPull(Effect.succeed(pull)))
  return { line: head.subarray(0, end).toString(), process: { ...process, stdout } }
})

/** Stands for a command that the agent's own work kept from starting. That fails the command, not the episode. */
export const unstarted = (why: string): Process => ({
  write: () => Effect.void,
  endInput: Effect.void,
  stdout: Stream.empty,
  stderr: Stream.make(new TextEncoder().encode(why)),
  exit: Effect.succeed(126),
})

/** A sandbox that is full, of processes, memory or files, may be unable to start anything. */
export const unlessPastLimit = <R>(start: Effect.Effect<Process, Fault, R>, passedLimit: Sandbox["passedLimit"]) =>
  Effect.catch(start, (fault) =>
    Effect.flatMap(passedLimit, (limit) =>
      limit ? Effect.succeed(unstarted(`The sandbox passed its limit on ${limit}.`)) : fault,
    ),
  )

/** A model's text may be more than the system takes as an argument. */
export const refuseWords = (argv: ReadonlyArray<string>): Process | undefined =>
  argv.some((word) => word.includes("\0") || word.length > LONGEST_WORD)
    ? unstarted("An argument is too long, or holds a NUL.")
    : undefined
