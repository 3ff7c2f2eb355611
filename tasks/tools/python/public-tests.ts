/** A problem's public tests, in the shapes that AceCoder's and DeepCoder's rows have. */
import * as z from "zod"
import { repr, strip } from "../../../core/episode/python-text.ts"

/** A number with the digits that it was written with, which Python would have kept. */
class Numeral {
  readonly source: string
  constructor(source: string) {
    this.source = source
  }
}

const parse = (json: string): unknown =>
  JSON.parse(json, (_, value: unknown, context?: { readonly source?: string }) =>
    typeof value === "number" ? new Numeral(context?.source ?? String(value)) : value,
  )

function parsedIfJson(text: string): unknown {
  try {
    return parse(text)
  } catch {
    return text
  }
}

/** As Python's `str` gives it. */
const show = (value: unknown): string => (typeof value === "string" ? value : literal(value))

function literal(value: unknown): string {
  if (value instanceof Numeral) return value.source
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`
  if (typeof value !== "object" || value === null) return repr(value)
  const pairs = Object.entries(value).map(([key, item]) => `${repr(key)}: ${literal(item)}`)
  return `{${pairs.join(", ")}}`
}

export interface Case {
  /** Follows the model's code. */
  readonly after: string
  readonly stdin: string
  /** Any of them will do. */
  readonly expected: ReadonlyArray<string>
  /** As the model is told them. */
  readonly shown: { readonly input: string; readonly expected: string }
}

const lines = (value: unknown): string =>
  Array.isArray(value) ? value.map(show).filter(strip).join("\n") : show(value)

function onStdin(input: unknown, output: unknown): Case {
  const [stdin, expected] = [lines(input), lines(output)]
  return { after: "", stdin, expected: [expected], shown: { input: stdin, expected } }
}

/** Some rows write each argument as Python would, and others hold the string itself. */
const argument = (value: unknown): string =>
  typeof value === "string" && /^\s*([-+.]?\d|[([{'"]|(True|False|None)\s*$)/.test(value) ? value : literal(value)

function asCall(name: string, input: unknown, output: unknown): Case {
  const fromJson = (value: unknown) =>
    typeof input === "string" && typeof value === "string" ? parsedIfJson(value) : value
  const args = (Array.isArray(input) ? input : [fromJson(input)]).map(argument).join(", ")
  const expected = Array.isArray(output) ? output.map(show).join(", ") : show(fromJson(output))
  return {
    after: `\nprint(${name}(${args}))\n`,
    stdin: "",
    expected: Array.isArray(output) && output.length !== 1 ? [`(${expected})`, show(output)] : [expected],
    shown: { input: show(input), expected: show(output) },
  }
}

const Cases = z
  .object({ inputs: z.array(z.unknown()), outputs: z.array(z.unknown()), fn_name: z.string().nullish() })
  .refine(({ inputs, outputs }) => inputs.length === outputs.length, "must have as many outputs as inputs.")
  .transform(({ inputs, outputs, fn_name }) => ({
    cases: inputs.map((input, at) => (fn_name ? asCall(fn_name, input, outputs[at]) : onStdin(input, outputs[at]))),
  }))

const Asserts = z.array(z.string()).transform((asserts) => ({ asserts }))

export const PublicTests = z.preprocess(
  (tests) => parsedIfJson(typeof tests === "string" ? tests : JSON.stringify(tests)),
  z.union([Asserts, Cases], { error: "must be a list of assertions, or { inputs, outputs }." }),
)
