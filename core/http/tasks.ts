/** How our routes list tasks, and find one by its id. */
import { taskWithId } from "../task/table.ts"
import type { Task, TaskSet } from "../task/task.ts"
import { refuse } from "./json-app.ts"

export const listTasks = ({ tasks }: TaskSet) => tasks.map(({ id, split }) => ({ id, split }))

/** With no id, the first. An app whose errors have another shape gives its own `notFound`. */
export function findTask(
  { tasks }: TaskSet,
  id = tasks[0]?.id ?? "",
  notFound = (message: string): never => refuse(404, message),
): Task {
  return taskWithId(tasks, id) ?? notFound(`There is no task "${id}". GET /tasks lists them.`)
}
