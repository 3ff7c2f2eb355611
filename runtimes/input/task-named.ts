/** The task that `--task` names. */
import * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import { taskWithId } from "../../core/task/table.ts"
import type { Task, TaskSet } from "../../core/task/task.ts"

/** `id` may be the row's number alone. */
export function taskNamed({ name, tasks }: TaskSet, id: string): Effect.Effect<Task, BadInput> {
  const task = taskWithId(tasks, id) ?? taskWithId(tasks, `${name}/${id}`) ?? tasks.find((each) => each.id === id)
  if (task) return Effect.succeed(task)
  const known =
    tasks.length > 1 ? `They go from ${tasks[0]?.id} to ${tasks.at(-1)?.id}` : `The only one is ${tasks[0]?.id}`
  return new BadInput({ message: `--task: there is no task "${id}". ${known}.` })
}
