/** Loads the task of the tools that a command line names. */
import * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import type { TaskFile } from "../../core/task/schema.ts"
import { loadTasks } from "../../tasks/load.ts"

/** Problems are named by the flag that caused them. */
export const loadToolTasks = (file: TaskFile) =>
  Effect.mapError(
    loadTasks(file),
    ({ message }) => new BadInput({ message: message.replace(/^task: (mcpServers\.)?/gm, "") }),
  )
