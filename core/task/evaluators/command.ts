/** Passes when a program, run in the sandbox after the agent's last call, exits with code 0. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { describeExit } from "../../environment/command.ts"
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
        if (common.files !== undefined) yield* lease.writeFiles(common.files)
        const result = yield* lease.runTaskCommand(run, answer)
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
