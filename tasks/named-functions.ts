/** Lets YAML and JSON name a module's export, as `hooks.ts#seed`, where a TypeScript task would hold the function. */
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { BadInput, describe } from "../core/errors.ts"
import { type FieldPath, fieldName, type Locate, suggest } from "../core/problems.ts"

type Slot = readonly [holder: Record<string, unknown>, key: string, path: FieldPath]

function slotsIn(file: Record<string, unknown>): Array<Slot> {
  const each = (list: unknown, key: string, path: FieldPath): Array<Slot> =>
    [list].flat().flatMap((holder, index) => {
      const at = Array.isArray(list) ? [...path, index, key] : [...path, key]
      return Predicate.isObject(holder) && typeof holder[key] === "string" ? [[holder, key, at] as const] : []
    })
  return [
    ...Object.entries(Predicate.isObject(file.hooks) ? file.hooks : {}).flatMap(([name, hook]) =>
      each(hook, "function", ["hooks", name]),
    ),
    ...each(file.evaluators, "run", ["evaluators"]).filter(([{ type }]) => type === "function"),
  ]
}

/** Puts each function in its name's place, and gives the modules' paths. */
export const importNamedFunctions = (file: unknown, folder: string, locate: Locate) =>
  Effect.forEach(Predicate.isObject(file) ? slotsIn(file) : [], ([holder, key, path]) =>
    Effect.tryPromise({
      try: async () => {
        const [module = "", name = "default"] = String(holder[key]).split("#")
        const exported: Record<string, unknown> = await import(pathToFileURL(resolve(folder, module)).href)
        if (typeof exported[name] !== "function") {
          throw new Error(`${module} exports no function "${name}".${suggest(name, Object.keys(exported))}`)
        }
        holder[key] = exported[name]
        return resolve(folder, module)
      },
      catch: (error) => new BadInput({ message: `${locate(path)}: ${fieldName(path)}: ${describe(error)}` }),
    }),
  )
