/** Fills a task's placeholders in one pass: text that came from a row is never searched for more of them. */
import * as Predicate from "effect/Predicate"
import { type FieldPath, fieldName, type Problem, suggest } from "../problems.ts"
import type { Row } from "./functions.ts"

export type Variables = Readonly<Record<string, string | undefined>>

const FIELD = String.raw`\{\{\s*([\p{L}\p{N}_][\p{L}\p{N}_. -]*?)\s*\}\}`
const WHOLE_FIELD = new RegExp(`^${FIELD}$`, "u")
const PLACEHOLDER = new RegExp(String.raw`\\(\{\{)|${FIELD}|\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}`, "gu")

export interface Filled {
  readonly value: unknown
  readonly problems: Array<Problem>
  /** The name and value of each `${VARIABLE}` that was read. */
  readonly variables: Map<string, string>
}

/** `${VARIABLE}` is read only where MCP clients read it, so that it stays the shell's everywhere else. */
const readsVariables = ([key, , field]: FieldPath): boolean =>
  key === "mcpServers" || key === "dataset" || key === "heldOut" || (key === "services" && field === "env")

export function fill(template: unknown, fields: Row, variables: Variables): Filled {
  const problems: Array<Problem> = []
  const read = new Map<string, string>()

  function field(name: string, path: FieldPath): unknown {
    const value = lookUp(fields, name)
    if (value !== undefined) return value
    problems.push({ path, message: `${fieldName(path)}: no field "${name}".${suggest(name, Object.keys(fields))}` })
    return ""
  }

  function variable(name: string, fallback: string | undefined, path: FieldPath): string {
    const value = variables[name]
    if (value) read.set(name, value)
    else if (value === undefined && fallback === undefined) {
      problems.push({
        path,
        message: `${fieldName(path)}: the variable ${name} is not set. Export it, or put it in .env.`,
      })
    }
    return value || (fallback ?? "")
  }

  const text = (source: string, path: FieldPath): string =>
    source.replace(PLACEHOLDER, (whole, escaped?: string, name?: string, variableName?: string, fallback?: string) => {
      if (variableName !== undefined) return readsVariables(path) ? variable(variableName, fallback, path) : whole
      if (name === undefined) return escaped ?? whole
      const value = field(name, path)
      if (value === null) problems.push({ path, message: `${fieldName(path)}: the field "${name}" is null.` })
      return typeof value === "string" ? value : JSON.stringify(value)
    })

  function walk(node: unknown, path: FieldPath): unknown {
    if (typeof node === "string") {
      // A placeholder that stands alone keeps its field's type, so a row can supply a number, a list or a map.
      const name = WHOLE_FIELD.exec(node)?.[1]
      return name === undefined ? text(node, path) : field(name, path)
    }
    if (Array.isArray(node)) return node.map((item, index) => walk(item, [...path, index]))
    if (!Predicate.isObject(node) || node instanceof Uint8Array) return node
    const entries = Object.entries(node).map(([key, item]) => {
      const at = [...path, key]
      return [text(key, at), walk(item, at)]
    })
    return Object.fromEntries(entries)
  }

  return { value: walk(template, []), problems, variables: read }
}

function lookUp(fields: Row, name: string): unknown {
  if (Object.hasOwn(fields, name)) return fields[name]
  const step = (node: unknown, key: string): unknown =>
    Predicate.isObjectOrArray(node) && Object.hasOwn(node, key) ? Reflect.get(node, key) : undefined
  return name.split(".").reduce(step, fields)
}
