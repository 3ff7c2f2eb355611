/** A problem's hidden tests, in the shapes that public datasets have. */
import * as z from "zod"
import { Text } from "../../../core/task/fields.ts"
import { parseJson } from "../../../core/task/json.ts"

export interface Exchange {
  readonly input: string
  readonly output: string
}

/** Tests that call the program. `calls` is JSON as it was written, for Python to read with all its digits. */
export type Calling = { readonly entry?: string | undefined; readonly prompt: string } & (
  | { readonly sources: ReadonlyArray<string> }
  | { readonly calls: string }
)

export type HiddenTests = Calling | { readonly exchanges: ReadonlyArray<Exchange> }

const Name = z.string().regex(/^[\p{L}_][\p{L}\p{N}_]*$/u)
const Source = z.string().regex(/\S/)

const Asserts = z.array(Source).transform((sources) => ({ sources, prompt: "" }))

const Checked = z
  .object({ test: z.union([Source, z.array(Source)]), entry_point: Name.nullish(), prompt: z.string().nullish() })
  .transform(({ test, entry_point: entry, prompt }) => ({
    sources: [test].flat().map((text) => (entry && /^def check\(/m.test(text) ? `${text}\ncheck(${entry})` : text)),
    entry: entry ?? undefined,
    prompt: prompt ?? "",
  }))

const Unnamed = z.union([Name, z.literal("")]).nullish()

const Columns = z.object({ inputs: z.array(z.unknown()), outputs: z.array(z.unknown()), fn_name: Unnamed })

const Pairs = z.array(z.object({ input: z.unknown(), output: z.unknown(), fn_name: Unnamed })).transform((pairs) => ({
  inputs: pairs.map(({ input }) => input),
  outputs: pairs.map(({ output }) => output),
  fn_name: pairs[0]?.fn_name,
}))

const Shapes = z.union([Asserts, Checked, Columns, Pairs])

const Lines = z.union([Text, z.array(Text).transform((lines) => lines.join("\n"))])

const SHAPES =
  "must be a list of assertions, { test, entry_point }, { inputs, outputs } or a list of { input, output }."
const NONE = "holds no test, so any program would pass."
const SILENT = "expects no output, so a program that does nothing would pass."

/** As a file's rows are read: an integer keeps its digits, and Python's `NaN` and `Infinity` may stand in it. */
function parse(json: string): unknown {
  try {
    return parseJson(json, () => {})
  } catch {
    return undefined
  }
}

/** Gives the tests, or what is wrong with them. */
function read(given: unknown): HiddenTests | string {
  const shape = Shapes.safeParse(typeof given === "string" ? parse(given) : given).data
  if (!shape) return given === undefined ? "is missing." : SHAPES
  if ("sources" in shape) return shape.sources.length > 0 ? shape : NONE
  const { inputs, outputs, fn_name: entry } = shape
  if (inputs.length === 0) return NONE
  if (inputs.length !== outputs.length) return "must have as many outputs as inputs."
  if (entry) {
    if (!inputs.every((input) => typeof input === "string" || Array.isArray(input)))
      return "must give each call a list of arguments."
    return { entry, prompt: "", calls: typeof given === "string" ? given : JSON.stringify(given) }
  }
  const [ins, outs] = [inputs, outputs].map((each) => z.array(Lines).safeParse(each).data)
  if (!ins || !outs) return "must give text for each input and output, or else an fn_name."
  if (outs.every((output) => !output.trim())) return SILENT
  return { exchanges: ins.map((input, at) => ({ input, output: outs[at] ?? "" })) }
}

export function testsNothing(given: unknown): boolean {
  const hidden = read(given)
  return given === "" || hidden === NONE || hidden === SILENT
}

export const HiddenTests = z.unknown().transform((given, context) => {
  const hidden = read(given)
  if (typeof hidden !== "string") return hidden
  context.addIssue({ code: "custom", message: hidden })
  return z.NEVER
})
