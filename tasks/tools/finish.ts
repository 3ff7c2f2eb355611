/** `finish`: lets the agent end its episode. In plain text it takes no action, as ending is the caller's to say. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { closedObject } from "../../core/problems.ts"
import { type Builtin, declareTool } from "../../core/tools/builtin.ts"

const tool = declareTool({ name: "finish", description: "Ends the task. Call it when the work is done." }, z.object({}))

const session = { tools: [tool(() => Effect.succeed({ text: "", end: true }))] }

export const finish: Builtin = {
  Options: closedObject({}),
  stateless: true,
  open: () => Effect.succeed({ start: () => Effect.succeed(session) }),
}
