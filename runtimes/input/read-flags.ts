import * as Effect from "effect/Effect"
import type * as z from "zod"
import { BadInput } from "../../core/errors.ts"

/** The schema's keys are the names of flags, by which each problem is told. */
export function readFlags<A>(schema: z.ZodType<A>, values: object): Effect.Effect<A, BadInput> {
  const { data, error } = schema.safeParse(values)
  if (!error) return Effect.succeed(data)
  const lines = error.issues.map(({ path: [flag], message }) => (flag ? `--${String(flag)}: ${message}` : message))
  return new BadInput({ message: lines.join("\n") })
}
