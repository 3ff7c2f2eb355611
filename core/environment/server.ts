/** A running MCP server, wherever it runs. What the agent brought about is a refusal, and anything else a fault. */
import * as Data from "effect/Data"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Fault } from "../errors.ts"
import type { McpClient, McpFailure, McpMessage, McpResult } from "./mcp-client.ts"

/** Something that an environment is made of. */
export interface Part {
  /** Fails if it was lost through no doing of the agent's. */
  readonly check: Effect.Effect<void, Fault>
  /** Whether it still runs and answers, with nothing under way that could reach into the next episode. */
  readonly isHealthy: Effect.Effect<boolean>
}

export interface Server extends Part, Pick<McpClient, "tools" | "about" | "listen"> {
  send(request: McpMessage): Effect.Effect<McpResult, Refused | Fault>
}

/** A request that got no result, for a reason that the agent is told. */
export class Refused extends Data.TaggedError("Refused")<Pick<McpFailure, "message" | "answer">> {}

export const answersPing = (client: McpClient): Effect.Effect<boolean> =>
  Effect.isSuccess(Effect.timeout(client.ping, "10 seconds"))

/** The requests that are under way on one server. */
export class Requests {
  readonly #pending = new Set<Deferred.Deferred<never, Refused>>()
  /** One was given up on, and may still be at work. */
  abandoned = false
  overflowed = false

  get busy(): boolean {
    return this.abandoned || this.#pending.size > 0
  }

  refuseAll(message: string): void {
    this.abandoned = true
    for (const request of [...this.#pending]) Deferred.doneUnsafe(request, Effect.fail(new Refused({ message })))
  }

  /** There is no telling which request a message answers that was too long to read. */
  overflow(mostBytes: number): void {
    this.overflowed = true
    this.refuseAll(`The output passed the limit of ${mostBytes} bytes.`)
  }

  track<A, E>(request: Effect.Effect<A, E>): Effect.Effect<A, E | Refused> {
    return Effect.suspend(() => {
      const refused = Deferred.makeUnsafe<never, Refused>()
      this.#pending.add(refused)
      return Effect.raceFirst(request, Deferred.await(refused)).pipe(
        Effect.onInterrupt(() => this.abandon),
        Effect.ensuring(Effect.sync(() => this.#pending.delete(refused))),
      )
    })
  }

  readonly abandon: Effect.Effect<void> = Effect.sync(() => {
    this.abandoned = true
  })
}
