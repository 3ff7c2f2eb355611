/** A lasting Python in a sandbox: our side of `cells/supervisor.py`. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as z from "zod"
import { lastWords } from "../../../core/environment/command.ts"
import type { Sandbox } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import { readJson, sendJson } from "../../workers/json-lines.ts"
import { programWords } from "../../workers/programs.ts"
import type { Running } from "../resident.ts"

const Message = z.object({
  stdout: z.string(),
  stderr: z.string(),
  success: z.boolean().default(false),
  /** PNG files, in base64. */
  plots: z.array(z.string()).default([]),
  /** Where its packages are installed. */
  packages: z.string().default(""),
  exit: z.int().optional(),
})

export type Cell = z.output<typeof Message>

interface Settings {
  readonly python: string
  /** Bytes of address space. */
  readonly memory: number | undefined
  readonly plots: number
}

const LONGEST_MESSAGE = 2 ** 25
const [SIGINT, SIGKILL] = [2, 9]
const NOTHING = Message.parse({ stdout: "", stderr: "" })

export const startKernel = Effect.fnUntraced(function* (sandbox: Sandbox, { python, memory = 0, plots }: Settings) {
  const argv = [python, ...programWords("tiltyard.tools.cells.supervisor"), String(memory), String(plots)]
  const process = yield* sandbox.exec({ argv, author: "server" })
  const ended = yield* lastWords(process)
  const settled = Latch.makeUnsafe(false)
  let last = NOTHING
  let exitCode: number | undefined

  const reading = readJson(process.stdout, Message, LONGEST_MESSAGE, (message) => {
    last = message
    exitCode ??= message.exit
    settled.openUnsafe()
  })
  yield* Effect.forkScoped(
    Effect.gen(function* () {
      yield* Effect.andThen(Effect.ignore(reading), process.endInput)
      const code = yield* process.exit
      exitCode ??= code
      yield* settled.open
    }),
  )
  yield* settled.await
  if (exitCode !== undefined) {
    const how = last.exit === undefined ? yield* ended : `exited with code ${exitCode}: ${last.stderr.slice(-2000)}`
    return yield* environmentFault(`The kernel did not start: ${python} ${how}`)
  }
  const { packages } = last

  return {
    send: (code) =>
      Effect.suspend(() => {
        last = NOTHING
        if (exitCode === undefined) settled.closeUnsafe()
        return sendJson(process, { code })
      }),
    settled: settled.await,
    // At first the programs that it has started are spared.
    interrupt: (round) => sendJson(process, { signal: SIGINT, group: round > 1 }),
    reply: () => ({ ...last, packages }),
    exitCode: () => exitCode,
    kill: Effect.suspend(() =>
      exitCode === undefined
        ? Effect.andThen(sendJson(process, { signal: SIGKILL, group: true }), process.exit)
        : Effect.void,
    ).pipe(Effect.asVoid),
  } satisfies Running<string, Cell>
})
