/**
 * A server that runs in the sandbox, on stdio or on a port. One that dies inside a call, or of a limit, was killed by
 * the agent, who is told. One that dies while idle is a fault.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { environmentFault, type Fault } from "../errors.ts"
import type { Limits } from "../task/schema.ts"
import type { Activity } from "./activity.ts"
import { watchForDeath } from "./death.ts"
import { type Endpoint, openHttpSession } from "./http-session.ts"
import { connect } from "./mcp-client.ts"
import type { Command, Sandbox } from "./sandbox.ts"
import { answersPing, Refused, Requests, type Server } from "./server.ts"
import { within } from "./start-limit.ts"
import { stdioTransport } from "./stdio-transport.ts"

export interface LocalServer extends Pick<Command, "argv" | "env"> {
  readonly name: string
  readonly endpoint?: Endpoint | undefined
}

export const startLocalServer = Effect.fnUntraced(function* (
  { name, endpoint, ...command }: LocalServer,
  sandbox: Sandbox,
  activity: Activity,
  { outputBytes, startSeconds }: Limits,
): Effect.fn.Return<Server, Fault, Scope.Scope> {
  const process = yield* sandbox.exec({ ...command, author: "server" })
  const requests = new Requests()
  const onOverflow = () => requests.overflow(outputBytes)
  const stdio = stdioTransport(process, outputBytes, onOverflow)
  const atWork = () => requests.busy || (!sandbox.separatesCommands && activity.isRecent(name))
  const read = endpoint ? Stream.runDrain(process.stdout) : stdio.read
  const { death, hasExited } = yield* watchForDeath(sandbox, process, read, atWork)

  const overHttp = Effect.fnUntraced(function* (endpoint: Endpoint) {
    const fetch = yield* sandbox.connect(Number(new URL(endpoint.url).port))
    const anyReply = Effect.tryPromise(async (signal) => {
      await (await fetch(new URL("/", endpoint.url), { method: "OPTIONS", signal })).body?.cancel()
    })
    yield* Effect.orDie(Effect.retry(anyReply, Schedule.spaced("50 millis")))
    return yield* openHttpSession(endpoint, { fetch, mostBytes: outputBytes, onOverflow, onError: () => {} })
  })
  let takesPings = false
  const client = yield* Effect.gen(function* () {
    const client = yield* endpoint ? overHttp(endpoint) : connect(stdio.transport)
    // A server that ignores pings is not waited for, but the answer of one that was only slow still counts.
    const firstPing = yield* Effect.forkScoped(
      Effect.map(Effect.isSuccess(client.ping), (answered) => {
        takesPings = answered
      }),
    )
    yield* Effect.timeoutOption(Fiber.join(firstPing), "2 seconds")
    return client
  }).pipe(
    Effect.mapError(({ message }) => environmentFault(`Server "${name}" did not start: ${message}`)),
    Effect.raceFirst(
      Effect.flatMap(death, ({ how }) => environmentFault(`Server "${name}" did not answer, and ${how}`)),
    ),
    within(startSeconds, `Starting server "${name}"`),
  )

  const lost = Effect.flatMap(death, ({ how, byAgent }) =>
    byAgent ? Effect.void : environmentFault(`Server "${name}" was lost while idle: it ${how}`),
  )
  const stopped = Effect.flatMap(
    Effect.andThen(lost, death),
    ({ limit }) => new Refused({ message: `The server "${name}" has stopped${limit ? `: ${limit}` : ""}.` }),
  )
  // A broken connection is the first sign of a death, which is given time to be reported.
  const unlessItDied = Effect.sleep("3 seconds")
  // Otherwise a server that was killed a moment ago would seem to have died of the call.
  const proveAlive = Effect.suspend(() =>
    takesPings && !requests.busy
      ? Effect.onInterrupt(
          Effect.catch(client.ping, () => unlessItDied),
          () => (hasExited() ? Effect.void : requests.abandon),
        )
      : Effect.void,
  )

  const send: Server["send"] = (request) => {
    const answered = Effect.catch(client.send(request), ({ message, answer, status }) =>
      Effect.andThen(answer || status ? Effect.void : unlessItDied, new Refused({ message, answer })),
    )
    return Effect.raceFirst(stopped, Effect.andThen(proveAlive, requests.track(answered)))
  }
  return {
    ...client,
    send,
    check: Effect.suspend(() => (hasExited() ? lost : Effect.void)),
    isHealthy: Effect.suspend(() =>
      requests.abandoned || hasExited()
        ? Effect.succeed(false)
        : Effect.raceFirst(Effect.as(death, false), takesPings ? answersPing(client) : Effect.succeed(true)),
    ),
  }
})
