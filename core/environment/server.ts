/**
 * A running MCP server, and who is to blame when it stops. One that dies inside a call, or of the sandbox's memory
 * limit, was killed by the agent, who is told. One that dies in any other way, or cannot be reached, is a fault.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { environmentFault, type Fault } from "../errors.ts"
import type { ToolResult } from "../task/functions.ts"
import type { Limits } from "../task/schema.ts"
import { describeExit, tailOf } from "./command.ts"
import { connect, httpTransport, type ServerTool } from "./mcp-client.ts"
import type { Command, Process, Sandbox } from "./sandbox.ts"
import { within } from "./start-limit.ts"
import { stdioTransport } from "./stdio-transport.ts"

export interface Server {
  readonly tools: ReadonlyArray<ServerTool>
  call(tool: string, args: Readonly<Record<string, unknown>>): Effect.Effect<ToolResult, Fault>
  /** Fails if the server was lost through no doing of the agent's. */
  readonly check: Effect.Effect<void, Fault>
  /** Whether it is alive, with no abandoned call that could still change something. */
  isSound(): boolean
}

const refusal = (text: string): ToolResult => ({ text, isError: true })

/** How a long-lived process ended, with its last words. */
export const lastWords = Effect.fnUntraced(function* (process: Process) {
  const stderr = tailOf(process.stderr, 2000)
  const draining = yield* Effect.forkScoped(stderr.drain)
  return Effect.map(Effect.tap(process.exit, Fiber.join(draining)), (code) => {
    const how = describeExit({ code, stdout: "", stderr: stderr.text() })
    return process.passedLimit?.() ? `${how} (the sandbox passed its memory limit)` : how
  })
})

export const startLocalServer = Effect.fnUntraced(function* (
  name: string,
  sandbox: Sandbox,
  command: Command,
  { outputBytes, startSeconds }: Limits,
): Effect.fn.Return<Server, Fault, Scope.Scope> {
  const process = yield* sandbox.exec(command)
  const ended = yield* lastWords(process)
  const calls = new Set<Deferred.Deferred<ToolResult>>()
  let abandoned = false
  let death: { readonly how: string; readonly byAgent: boolean } | undefined

  function refuseCalls(text: string): void {
    abandoned = true
    for (const call of [...calls]) Deferred.doneUnsafe(call, Effect.succeed(refusal(text)))
  }
  const stopped = `The server "${name}" has stopped.`
  const { transport, read } = stdioTransport(process, outputBytes, () =>
    refuseCalls(`The output passed the limit of ${outputBytes} bytes.`),
  )
  const died = yield* Effect.forkScoped(
    Effect.map(Effect.andThen(read, ended), (how) => {
      // A call that ran out of time may still have been at work.
      death = { how, byAgent: calls.size > 0 || abandoned || process.passedLimit?.() === true }
      refuseCalls(stopped)
      return how
    }),
  )

  const client = yield* Effect.raceFirst(
    Effect.mapError(connect(transport), ({ message }) =>
      environmentFault(`Server "${name}" did not start: ${message}`),
    ),
    Effect.flatMap(Fiber.join(died), (how) => environmentFault(`Server "${name}" did not answer, and ${how}`)),
  ).pipe(within(startSeconds, `Starting server "${name}"`))
  const check = Effect.suspend(() =>
    death && !death.byAgent ? environmentFault(`Server "${name}" was lost while idle: it ${death.how}`) : Effect.void,
  )
  const call = Effect.fnUntraced(function* (tool: string, args: Readonly<Record<string, unknown>>) {
    if (death) return yield* Effect.as(check, refusal(stopped))
    const refused = Deferred.makeUnsafe<ToolResult>()
    calls.add(refused)
    return yield* client.call(tool, args).pipe(
      Effect.catch((failure) => Effect.succeed(refusal(failure.message))),
      Effect.raceFirst(Deferred.await(refused)),
      Effect.onInterrupt(() =>
        Effect.sync(() => {
          abandoned = true
        }),
      ),
      Effect.ensuring(Effect.sync(() => calls.delete(refused))),
    )
  })
  return { tools: client.tools, call, check, isSound: () => !abandoned }
})

export const connectRemoteServer = Effect.fnUntraced(function* (
  name: string,
  url: string,
  headers: Readonly<Record<string, string>>,
): Effect.fn.Return<Server, Fault, Scope.Scope> {
  const unreachable = ({ message }: { message: string }) =>
    environmentFault(`Server "${name}" at ${new URL(url).origin} cannot be reached: ${message}`)
  const errors = yield* Queue.sliding<void>(1)
  const { transport, endSession } = yield* httpTransport(url, headers, () => Queue.offerUnsafe(errors, undefined))
  const client = yield* Effect.mapError(connect(transport), unreachable)
  yield* Effect.addFinalizer(() => endSession)

  const ping = Effect.mapError(Effect.timeout(client.ping, "10 seconds"), unreachable)
  // The SDK leaves a call waiting when its response's stream breaks, which would pass for a slow tool.
  const lost = yield* Effect.forkScoped(Effect.forever(Effect.andThen(Queue.take(errors), ping)))
  let abandoned = false
  return {
    tools: client.tools,
    call: (tool, args) =>
      client.call(tool, args).pipe(
        Effect.catch((failure) => (failure.answered ? Effect.succeed(refusal(failure.message)) : unreachable(failure))),
        Effect.raceFirst(Fiber.join(lost)),
        Effect.onInterrupt(() =>
          Effect.sync(() => {
            abandoned = true
          }),
        ),
      ),
    check: Effect.suspend(() => (abandoned ? ping : Effect.void)),
    isSound: () => !abandoned && lost.pollUnsafe() === undefined,
  }
})
