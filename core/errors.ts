/** The three ways to fail, each named for who has to act on it. */
import * as Data from "effect/Data"

/** The user's file, flag or setting is wrong. Raised before any work starts; exit code 2. */
export class BadInput extends Data.TaggedError("BadInput")<{ readonly message: string }> {}

/** Something other than the agent spoiled one episode. It is retried, and never becomes a reward. */
export class Fault extends Data.TaggedError("Fault")<{
  readonly by: "environment" | "engine" | "evaluator"
  readonly message: string
}> {}

/** The run cannot go on; exit code 1. */
export class RunFailed extends Data.TaggedError("RunFailed")<{ readonly message: string }> {}

export const environmentFault = (message: string): Fault => new Fault({ by: "environment", message })

export const engineFault = (message: string): Fault => new Fault({ by: "engine", message })

/** An error's message followed by its causes', since `fetch` and others keep the useful part there. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error)
  const cause = error.cause === undefined ? "" : describe(error.cause)
  return error.message.includes(cause) ? error.message : `${error.message}: ${cause}`
}
