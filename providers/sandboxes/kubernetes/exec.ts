/** Starts a program in a pod. Its words and variables go in by its input, since the API server logs a request's URL. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as z from "zod"
import type { Fault } from "../../../core/errors.ts"
import { KILLED, splitOutputs } from "../containers/outputs.ts"
import type { Attached } from "../containers/supervised.ts"
import type { KubeApi } from "./api.ts"
import { openChannels } from "./channels.ts"
import { makeSieve, newMark } from "./ending.ts"

export interface Target {
  readonly api: KubeApi
  readonly pod: string
  readonly container: string
  /** Hears of each failure of the cluster's, which no program inside can bring about. */
  onTrouble(fault: Fault): void
  /** Once this ends, nothing more will come from there. */
  readonly lost: Effect.Effect<Fault>
}

interface Words {
  readonly argv: ReadonlyArray<string>
  readonly env?: Readonly<Record<string, string>> | undefined
  readonly fileBytes?: number | undefined
}

const CHANNEL = { input: 0, output: 1, errors: 2, status: 3, close: 255 }
const UNSTARTED = 126

/** A shell's `read` takes nothing past the end of its line. */
const LAUNCH = `_newline='\n'; IFS= read -r _line && eval "$_line"`

/** The kubelet gives these to every container. */
const CLUSTER_VARIABLES = ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT", "PORT_443_TCP"]
  .concat(["PROTO", "PORT", "ADDR"].map((name) => `PORT_443_TCP_${name}`))
  .map((name) => `KUBERNETES_${name}`)

const quote = (word: string): string => `'${word.replaceAll("'", `'\\''`).replaceAll("\n", `'"$_newline"'`)}'`

function lineOf({ argv, env = {}, fileBytes }: Words): string {
  const variables = Object.entries(env).filter(([name]) => /^[a-z_]\w*$/i.test(name))
  const steps = [
    `unset ${CLUSTER_VARIABLES.join(" ")}`,
    ...(fileBytes === undefined ? [] : [`ulimit -f ${Math.ceil(fileBytes / 512)}`]),
    ...variables.map(([name, value]) => `export ${name}=${quote(value)}`),
    `exec ${argv.map(quote).join(" ")}`,
  ]
  return steps.join("; ")
}

const Status = z.object({
  status: z.string(),
  message: z.string().default(""),
  details: z
    .object({ causes: z.array(z.object({ reason: z.string().optional(), message: z.string() })).optional() })
    .optional(),
})

/** The runtime was reached and could not start the shell, which the agent may have removed or left no room for. */
const REFUSED_INSIDE = /OCI runtime/
const NOT_THE_AGENTS =
  /stopped container|no space left on device|input\/output error|too many open files|read-only file system/

function outcomeOf(said: string): { readonly code: number; readonly message: string; readonly isTrouble?: boolean } {
  try {
    const { status, message, details } = Status.parse(JSON.parse(said))
    const code = status === "Success" ? "0" : details?.causes?.find(({ reason }) => reason === "ExitCode")?.message
    if (code !== undefined) return { code: Number(code), message: "" }
    return { code: UNSTARTED, message, isTrouble: !REFUSED_INSIDE.test(message) || NOT_THE_AGENTS.test(message) }
  } catch {
    return { code: KILLED, message: "the connection to a command was cut", isTrouble: true }
  }
}

/** The first line of its input is the mark of ending.ts. */
export const execIn = Effect.fnUntraced(function* ({ api, pod, container, onTrouble, lost }: Target, words: Words) {
  const query = new URLSearchParams({ container, stdin: "true", stdout: "true", stderr: "true" })
  for (const word of ["/bin/sh", "-c", LAUNCH]) query.append("command", word)
  const { send, receive } = yield* openChannels(api, `${api.pods}/${pod}/exec`, String(query)).pipe(
    Effect.tapError((fault) => Effect.sync(() => onTrouble(fault))),
    Effect.raceFirst(Effect.flatMap(lost, Effect.fail)),
  )
  const mark = newMark()
  const sieves = { stdout: makeSieve(mark), stderr: makeSieve(mark) }
  const byMark = yield* Deferred.make<number>()
  let takesInput = true
  const endInput = Effect.suspend(() => {
    if (!takesInput) return Effect.void
    takesInput = false
    return send(CHANNEL.close, Uint8Array.of(CHANNEL.input))
  })

  const { reading, ...outputs } = yield* splitOutputs((deliver) => {
    let said = ""
    const take = Effect.fnUntraced(function* (channel: number, bytes: Buffer) {
      if (channel === CHANNEL.status) {
        said += bytes
        return
      }
      const output = channel === CHANNEL.errors ? "stderr" : "stdout"
      yield* deliver(output, sieves[output].pass(bytes))
      const code = sieves.stdout.code()
      if (code !== undefined && sieves.stderr.code() !== undefined) yield* Deferred.succeed(byMark, code)
    })
    const byStatus = Effect.gen(function* () {
      yield* Effect.raceFirst(receive(take), lost)
      const { code, message, isTrouble } = outcomeOf(said)
      if (isTrouble) onTrouble(api.failed(message))
      yield* deliver("stdout", sieves.stdout.rest())
      yield* deliver("stderr", Buffer.concat([sieves.stderr.rest(), Buffer.from(message)]))
      return code
    })
    return Effect.raceFirst(Deferred.await(byMark), byStatus)
  })
  yield* Effect.forkScoped(Effect.andThen(Deferred.await(byMark), endInput))
  const exit = Fiber.join(reading)
  const whileOpen = (sending: Effect.Effect<void>) => Effect.raceFirst(sending, Effect.asVoid(Fiber.await(reading)))

  yield* whileOpen(send(CHANNEL.input, Buffer.from(`${lineOf(words)}\n${mark}\n`)))
  return {
    ...outputs,
    write: (bytes) => Effect.suspend(() => (takesInput ? whileOpen(send(CHANNEL.input, bytes)) : Effect.void)),
    endInput: whileOpen(endInput),
    exit,
    closed: Effect.asVoid(exit),
  } satisfies Attached
})
