/** A tool's file in TypeScript, which runs in this process as a task's own functions do. */

import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { callFunction, Threw } from "../../../core/environment/task-context.ts"
import { BadInput, describe } from "../../../core/errors.ts"
import { closedObject, explain, parseOptions, problemsOf } from "../../../core/problems.ts"
import { functionOf } from "../../../core/task/fields.ts"
import { ownCopy } from "../../../core/task/own-copy.ts"
import type { Builtin } from "../../../core/tools/builtin.ts"
import { importModule } from "../../module.ts"
import { type Attempt, type Functions, sessionOf, syntaxOf } from "./fronts.ts"
import { aboutFields, optionsOf, syntaxFields, type ToolFile, withInput } from "./tool-file.ts"

const Exported = closedObject({
  ...aboutFields,
  run: functionOf(),
  syntax: closedObject({ ...syntaxFields, parse: functionOf(), wrap: functionOf().optional() }).optional(),
})

const attempt = (work: () => unknown): Attempt<unknown> =>
  Effect.tryPromise({ try: async () => work(), catch: (error) => new Threw({ message: describe(error) }) })

export const typescriptTool = Effect.fnUntraced(function* (file: string) {
  const exported = yield* importModule(file)
  const parsed = Exported.safeParse(exported, parseOptions)
  if (!parsed.success) return yield* new BadInput({ message: explain(problemsOf(parsed.error.issues), () => file) })
  const about = withInput(parsed.data)
  const tool = exported as ToolFile
  const parse: Functions["parse"] = (action) => attempt(() => tool.syntax?.parse(action))
  const wrap: Functions["wrap"] = (text, action) => attempt(() => tool.syntax?.wrap?.(text, action) ?? text)
  const accepts = (action: string) => Effect.map(parse(action), Predicate.isObject)

  const builtin: Builtin<{ seconds: number }> = {
    name: about.name,
    Options: optionsOf(about, {}),
    ...(about.runsCode && { runsCode: "environment" }),
    open: (options) =>
      Effect.succeed({
        ...(about.syntax && { syntax: syntaxOf(about.syntax, options.seconds, accepts) }),
        start(seat) {
          const run: Functions["run"] = (args, extra) =>
            callFunction({ ...seat.lease(), workplace: seat.sandbox }, "environment", (context) =>
              // Through JSON, so that a large integer is a number.
              tool.run(JSON.parse(JSON.stringify(args)), {
                ...context,
                options: ownCopy(options),
                extra: structuredClone(extra),
              }),
            )
          return Effect.succeed(sessionOf(about, options.seconds, seat, { parse, run, wrap }))
        },
      }),
  }
  return builtin
})
