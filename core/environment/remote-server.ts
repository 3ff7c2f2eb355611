/** A server that someone else runs. When it cannot be reached, or is overloaded, that is a fault. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { environmentFault, type Fault } from "../errors.ts"
import type { Limits } from "../task/schema.ts"
import { type Endpoint, openHttpSession } from "./http-session.ts"
import type { McpFailure } from "./mcp-client.ts"
import { answersPing, Refused, Requests, type Server } from "./server.ts"
import { within } from "./start-limit.ts"

/** What a working server answers to a request that it dislikes. */
const REQUEST_AT_FAULT = [400, 413, 422, 500]

export const connectRemoteServer = Effect.fnUntraced(function* (
  name: string,
  endpoint: Endpoint,
  { outputBytes, startSeconds }: Limits,
): Effect.fn.Return<Server, Fault, Scope.Scope> {
  const unreachable = ({ message }: { message: string }) =>
    environmentFault(`Server "${name}" at ${new URL(endpoint.url).origin} cannot be reached: ${message}`)
  const errors = yield* Queue.sliding<void>(1)
  const requests = new Requests()
  const client = yield* openHttpSession(endpoint, {
    fetch: (url, init) => fetch(url, init),
    mostBytes: outputBytes,
    onOverflow: () => requests.overflow(outputBytes),
    onError: () => Queue.offerUnsafe(errors, undefined),
  }).pipe(Effect.mapError(unreachable), within(startSeconds, `Reaching server "${name}"`))

  // A reply that was too long ends a legacy session, and that was the agent's doing.
  const endedByAgent = () => requests.overflowed && endpoint.legacy
  const ping = Effect.catch(Effect.timeout(client.ping, "10 seconds"), (error) =>
    endedByAgent() ? Effect.void : unreachable(error),
  )
  // The SDK leaves a call waiting when its response's stream breaks, which would pass for a slow tool.
  const lost = yield* Effect.forkScoped(Effect.forever(Effect.andThen(Queue.take(errors), ping)))

  function blame({ message, answer, status = 0 }: McpFailure): Effect.Effect<never, Refused | Fault> {
    const refused = new Refused({ message, answer })
    if (answer || endedByAgent()) return refused
    return REQUEST_AT_FAULT.includes(status) ? Effect.andThen(ping, refused) : unreachable({ message })
  }
  return {
    ...client,
    send: (request) => Effect.raceFirst(requests.track(Effect.catch(client.send(request), blame)), Fiber.join(lost)),
    check: Effect.suspend(() => (requests.abandoned ? ping : Effect.void)),
    isHealthy: Effect.suspend(() =>
      requests.abandoned || lost.pollUnsafe() ? Effect.succeed(false) : answersPing(client),
    ),
  }
})
