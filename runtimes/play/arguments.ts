/** Reads a call's arguments however a person writes them: as JSON, as `name=value`, in brackets, or by position. */
import * as Option from "effect/Option"
import { parse as parseYaml } from "yaml"
import type { ToolSchema } from "../../core/episode/messages.ts"
import { parseArguments, parseExactly } from "../../core/episode/tool-calls.ts"
import { suggest } from "../../core/problems.ts"
import { type Parameter, parametersOf, typesOf } from "./parameters.ts"

/** What was typed is no call. It costs no turn. */
export class Mistyped extends Error {}

const QUOTED = /^(?:"(?:[^"\\]|\\.)*"|'[^']*')/s
const NAMED = /^(?:--)?["']?([\w.-]+)["']?\s*([=:])\s*/

/** Where the bracket closes that the text begins with. A quote inside a word, as in "it's", opens nothing. */
export function endOfBracket(text: string): number | undefined {
  let depth = 0
  for (const { 0: token, index } of text.matchAll(/"(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'|[[\](){}]/gs)) {
    if ("[({".includes(token)) depth++
    else if ("])}".includes(token) && --depth === 0) return index + 1
  }
  return undefined
}

/** In a list, since only a number inside another value keeps its digits. */
const json = (text: string) =>
  Option.liftThrowable(parseExactly)(`[${text}]`).pipe(
    Option.flatMap((list) =>
      Array.isArray(list) && list.length === 1 ? Option.some<unknown>(list[0]) : Option.none(),
    ),
  )
const yaml = Option.liftThrowable((text: string): unknown => parseYaml(text, { logLevel: "error" }))

/** The text inside, if it is all in one pair of quotes. */
export function unquoted(text: string): string {
  if (QUOTED.exec(text)?.[0] !== text) return text
  return String(Option.getOrElse(json(text), () => text.slice(1, -1)))
}

function typeOf(value: unknown): string {
  if (Array.isArray(value)) return "array"
  if (value === null) return "null"
  return Object.hasOwn(Object(value), "rawJSON") ? "number" : typeof value
}

function readValue(text: string, { name, schema }: Parameter): unknown {
  const types = typesOf(schema).map((type) => (type === "integer" ? "number" : type))
  const isBracketed = /^[[{]/.test(text)
  if (types.includes("string") && !(isBracketed && types.some((type) => type === "array" || type === "object")))
    return unquoted(text)
  const isWord = /^(?:true|false)$/i.test(text)
  const read = Option.orElse(json(isWord ? text.toLowerCase() : text), () => (isBracketed ? yaml(text) : Option.none()))
  if (isBracketed && Option.isNone(read)) throw new Mistyped(`The value of ${name} is neither JSON nor YAML.`)
  const value = Option.getOrElse(read, () => unquoted(text))
  if (types.length === 0 || types.includes(typeOf(value))) return value
  if (types.includes("array")) return [readValue(text, { name, isRequired: true, schema: Object(schema.items) })]
  throw new Mistyped(`${name} must be of type ${types.join(" or ")}, and ${text} is not.`)
}

/** Inside brackets, commas part the values. Outside, spaces do. */
function* piecesOf(text: string, isWrapped: boolean, names: ReadonlyArray<string>) {
  const gap = isWrapped ? /^[\s,]+/ : /^\s+/
  for (let rest = text.replace(gap, ""); rest; rest = rest.replace(gap, "")) {
    const [label = "", key = "", sign] = NAMED.exec(rest) ?? []
    // Or the start of an address would be a name.
    const name =
      sign === "=" || (sign && (names.includes(key) || isWrapped) && !rest.startsWith(`${key}://`)) ? key : ""
    if (name) rest = rest.slice(label.length)
    const bare = () => (isWrapped ? /^[^,]*/ : /^\S*/).exec(rest)?.[0].length
    const end = /^["']/.test(rest) ? QUOTED.exec(rest)?.[0].length : /^[[{]/.test(rest) ? endOfBracket(rest) : bare()
    if (end === undefined) throw new Mistyped(`The ${rest[0]} is never closed.`)
    yield { name, text: rest.slice(0, end).trim() }
    rest = rest.slice(end)
  }
}

function readLoosely(text: string, parameters: ReadonlyArray<Parameter>): Record<string, unknown> {
  const names = parameters.map(({ name }) => name)
  const isWrapped = /^[({]/.test(text) && endOfBracket(text) === text.length
  const inner = isWrapped ? text.slice(1, -1).trim() : text
  const [first, second] = parameters
  const [label = "", key = "", sign] = NAMED.exec(inner) ?? []
  // A command or a program, which is all the rest of the line. In that, `X=1` names no argument.
  const takesLine = first && typesOf(first.schema).includes("string") && !second?.isRequired
  const namesOthers =
    /^(?:\w+=)?"(?:[^"\\]|\\.)*" +\w+=/s.test(text) || names.slice(1).some((name) => text.includes(` ${name}=`))
  const isNamed = sign && names.includes(key)
  if (takesLine && text && !isWrapped && (!isNamed || key === first.name) && !namesOthers) {
    if (text.startsWith("{")) throw new Mistyped("The { is never closed.")
    return { [first.name]: unquoted(isNamed ? text.slice(label.length) : text) }
  }
  if (!isWrapped && /^[({]/.test(text) && !endOfBracket(text)) throw new Mistyped(`The ${text[0]} is never closed.`)

  const pieces = [...piecesOf(inner, isWrapped, names)]
  const unnamed = parameters.filter(({ name }) => !pieces.some((piece) => piece.name === name))
  return Object.fromEntries(
    pieces.map(({ name, text }) => {
      const parameter = name
        ? (parameters.find((each) => each.name === name) ?? { name, isRequired: false, schema: {} })
        : unnamed.shift()
      if (!parameter) throw new Mistyped(`No argument is left for ${text}. Put text with spaces in quotes.`)
      return [parameter.name, readValue(text, parameter)]
    }),
  )
}

/** Throws `Mistyped`. */
export function readArguments(text: string, { parameters: schema }: ToolSchema): Record<string, unknown> {
  const parameters = parametersOf(schema)
  const args = parseArguments(text.replace(/^\((\{.*\})\)$/s, "$1")) ?? readLoosely(text, parameters)
  const names = parameters.map(({ name }) => name)
  const unknown = Object.keys(args).find((name) => !names.includes(name))
  if (unknown !== undefined && names.length > 0 && !schema.additionalProperties)
    throw new Mistyped(`There is no argument "${unknown}".${suggest(unknown, names)}`)
  const missing = parameters.filter(({ name, isRequired }) => isRequired && !Object.hasOwn(args, name))
  if (missing.length > 0) throw new Mistyped(`It needs ${missing.map(({ name }) => name).join(" and ")}.`)
  return args
}
