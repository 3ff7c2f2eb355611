/** Which built-in tools a task names, and what is wrong with how it does. */
import { fieldName, type Problem, parseOptions, problemsOf, suggest } from "../problems.ts"
import type { Spec } from "../task/schema.ts"
import type { Origin } from "../task/task.ts"

type Table = Pick<Origin, "builtins" | "folder">

const find = ({ builtins = {} }: Table, name: string) => (Object.hasOwn(builtins, name) ? builtins[name] : undefined)

/** `name` is the tool's type. */
export const builtinsOf = (origin: Table, { mcpServers }: Spec) =>
  Object.entries(mcpServers).flatMap(([server, { builtin: named }]) => {
    const builtin = named && find(origin, named.name)
    return builtin ? [{ server, ...named, name: builtin.name ?? named.name, builtin }] : []
  })

export function problemsWithBuiltins(origin: Table, { mcpServers }: Spec): Array<Problem> {
  return Object.entries(mcpServers).flatMap(([server, { builtin: named }]): Array<Problem> => {
    if (!named) return []
    const under = ["mcpServers", server]
    const at = ({ path, message }: Problem) => ({
      path: [...under, ...path],
      message: `${fieldName([...under, ...path])}: ${message}`,
    })
    const builtin = find(origin, named.name)
    if (!builtin) {
      const advice = suggest(named.name, Object.keys(origin.builtins ?? {}))
      return [at({ path: ["builtin"], message: `there is no built-in tool "${named.name}".${advice}` })]
    }
    const parsed = builtin.Options.safeParse(named.options, parseOptions)
    return parsed.success
      ? (builtin.check?.(parsed.data, origin.folder) ?? []).map(at)
      : problemsOf(parsed.error.issues, under)
  })
}
