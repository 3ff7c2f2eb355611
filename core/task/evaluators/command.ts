/** Passes when a program, run in the sandbox's twin after the agent's last call, exits with code 0. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { describeExit, runCommand } from "../../environment/command.ts"
import { Fault } from "../../errors.ts"
import { closedObject } from "../../problems.ts"
import { Argv, Files } from "../fields.ts"
import { commonFields, type Evaluator } from "./evaluator.ts"

export const command = closedObject({
  type: z.literal("command"),
  ...commonFields,
  run: Argv,
  files: Files.optional(),
}).transform(
  ({ run, ...common }): Evaluator => ({
    ...common,
    argv: run,
    judge: Effect.fnUntraced(
      function* ({ lease, answer }) {
        const place = yield* lease.workplace
        if (common.files !== undefined) yield* place.writeFiles(common.files)
        const result = yield* runCommand(place, { argv: run, author: "task" }, answer)
        return { score: Number(result.code === 0), reason: describeExit(result) }
      },
      Effect.catchTags({
        Fault: ({ message }) => new Fault({ by: "evaluator", message }),
        // The agent may have left something in the way.
        FilesRefused: ({ message }) => Effect.succeed({ score: 0, reason: message }),
      }),
    ),
  }),
)
