/** A tool's JSON Schema, as a person reads it. Servers write all manner of schemas, so none is trusted to be whole. */
import * as Predicate from "effect/Predicate"

export interface Parameter {
  readonly name: string
  readonly isRequired: boolean
  readonly schema: Readonly<Record<string, unknown>>
}

const objectIn = (value: unknown) => (Predicate.isObject(value) ? value : {})
const listIn = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])

/** The required ones come first. */
export function parametersOf({ properties, required }: Parameter["schema"]): Array<Parameter> {
  return Object.entries(objectIn(properties))
    .map(([name, schema]) => ({ name, isRequired: listIn(required).includes(name), schema: objectIn(schema) }))
    .sort((a, b) => Number(b.isRequired) - Number(a.isRequired))
}

const branchesOf = (schema: Parameter["schema"]) => listIn(schema.anyOf ?? schema.oneOf).map(objectIn)

/** None where the schema does not say. */
export const typesOf = (schema: Parameter["schema"]): Array<string> => [
  ...[schema.type].flat().filter(Predicate.isString),
  ...branchesOf(schema).flatMap(typesOf),
]

export const nameOf = ({ name, isRequired }: Parameter): string => (isRequired ? name : `${name}?`)

/** As TypeScript would write it. `root` holds what a `$ref` names, and a schema may refer to itself. */
export function shapeOf(schema: Parameter["schema"], root: Parameter["schema"], depth = 0): string {
  if (depth > 6) return "…"
  const inner = (each: unknown) => shapeOf(objectIn(each), root, depth + 1)
  if (typeof schema.$ref === "string") {
    const [, ...path] = schema.$ref.split("/")
    return inner(path.reduce<unknown>((within, key) => objectIn(within)[key], root))
  }
  const choices = [...listIn(schema.enum).map((each) => JSON.stringify(each)), ...branchesOf(schema).map(inner)]
  if (choices.length > 0) return choices.join(" | ")
  if (schema.items) return `[${inner(schema.items)}, …]`
  const fields = parametersOf(schema).map((each) => `${nameOf(each)}: ${inner(each.schema)}`)
  return fields.length > 0 ? `{ ${fields.join(", ")} }` : typesOf(schema).join(" | ") || "any"
}
