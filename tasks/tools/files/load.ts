/** Loads the tools' files that a task names, before any work starts. */
import { statSync } from "node:fs"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { BadInput } from "../../../core/errors.ts"
import { fieldName, type Locate } from "../../../core/problems.ts"
import { isBuiltin } from "../../../core/task/schema.ts"
import { fill } from "../../../core/task/template.ts"
import type { Builtin } from "../../../core/tools/builtin.ts"
import { isModule } from "../../module.ts"
import { pythonTool, workerFields } from "./python.ts"
import { typescriptTool } from "./typescript.ts"

/** Gives each by the path that the task has for it. */
export const loadToolFiles = Effect.fnUntraced(function* (task: unknown, folder: string, locate: Locate) {
  const servers = Predicate.isObject(task) && Predicate.isObject(task.mcpServers) ? task.mcpServers : {}
  const loaded: Record<string, Builtin> = {}
  for (const [server, entry] of Object.entries(servers)) {
    if (!isBuiltin(entry) || typeof entry.file !== "string" || "builtin" in entry) continue
    const refuse = (key: string, why: string) => {
      const path = ["mcpServers", server, key]
      return new BadInput({ message: `${locate(path)}: ${fieldName(path)}: ${why}` })
    }
    const { value, problems, variables } = fill({ mcpServers: { entry } }, { taskdir: folder }, process.env)
    const { file: name, ...options } = Object(value).mcpServers.entry
    const isPython = String(name).endsWith(".py")
    for (const { path, message } of problems) {
      const key = String(path[2])
      if (!message.includes(": no field ")) return yield* refuse(key, message.slice(message.indexOf(": ") + 2))
      if (key === "file" || (isPython && key in workerFields)) return yield* refuse(key, "a row cannot fill this.")
    }
    const file = resolve(folder, name)
    if (!isPython && !isModule(name)) return yield* refuse("file", "a tool's file ends in .py or .ts.")
    if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return yield* refuse("file", `there is no file ${name}.`)
    loaded[name] = isPython
      ? yield* pythonTool(file, { options, byRow: problems.length > 0, variables, folder })
      : yield* typescriptTool(file)
  }
  return loaded
})
