import * as Effect from "effect/Effect"
import { environmentFault, type Fault } from "../errors.ts"

/** Bounds a step in setting an environment up, which is no part of the agent's time. */
export const within =
  (seconds: number, what: string) =>
  <A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E | Fault, R> =>
    Effect.timeoutOrElse(work, {
      duration: seconds * 1000,
      orElse: () =>
        environmentFault(`${what} took more than ${seconds} s. Raise limits.startSeconds if it needs longer.`),
    })
