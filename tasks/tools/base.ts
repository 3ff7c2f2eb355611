/** `base`: takes any action and counts it. It is the tool server's default, for trying a connection. */
import * as Effect from "effect/Effect"
import { closedObject } from "../../core/problems.ts"
import type { Builtin } from "../../core/tools/builtin.ts"

export const base: Builtin = {
  Options: closedObject({}),
  open: () =>
    Effect.succeed({
      syntax: { usage: "Base usage instructions", stops: [], accepts: () => Effect.succeed(true) },
      start: () =>
        Effect.sync(() => {
          let turns = 0
          return {
            tools: [],
            act: (_, { trajectory_id = "this episode" }) =>
              Effect.sync(() => ({
                observation: `Base observation for ${trajectory_id} in turn ${turns++}`,
                done: true,
                valid: true,
              })),
          }
        }),
    }),
}
