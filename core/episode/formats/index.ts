/** The formats, and which of them a model gets. A new one is a `Syntax` and a line here. */
import * as Record from "effect/Record"
import type { TokenizerFiles } from "../vocabulary.ts"
import type { Format } from "./format.ts"
import { type Frame, makeFrame } from "./frame.ts"
import { GEMMA4_TOKENS, gemma4Syntax } from "./gemma4.ts"
import { HARMONY_TOKENS, harmonySyntax } from "./harmony.ts"
import { hermesAsText, hermesSyntax, RESULT_TAGS } from "./hermes.ts"
import { llama3Syntax } from "./llama3.ts"
import { qwenXmlSyntax } from "./qwen-xml.ts"
import { reactJsonSyntax } from "./react-json.ts"
import { agrees, formatOf, listsTools, type Syntax } from "./syntax.ts"

/** Those that a chat template may write, each with the tokens that it cannot do without. */
const families = {
  hermes: { syntax: hermesSyntax, needs: [] },
  "qwen-xml": { syntax: qwenXmlSyntax, needs: [] },
  harmony: { syntax: harmonySyntax, needs: HARMONY_TOKENS },
  llama3: { syntax: llama3Syntax, needs: ["<|eot_id|>"] },
  gemma4: { syntax: gemma4Syntax, needs: GEMMA4_TOKENS },
} satisfies Record<string, { syntax: (frame: Frame) => Syntax; needs: ReadonlyArray<string> }>

export const FORMAT_NAMES = [...Record.keys(families), "react-json"] as const

export type FormatName = (typeof FORMAT_NAMES)[number]

const MARKERS = [...RESULT_TAGS, ...Object.values(families).flatMap(({ needs }) => needs)]

export interface ChosenFormat {
  readonly name: FormatName
  readonly format: Format
  /** Why this format, which works, may not be the one that the model knows. */
  readonly warning?: string
}

/**
 * With no name, the format that the model's template writes, or else Hermes as text. Throws when the files are not a
 * tokenizer, the template has no token that ends a turn, or it does not write the named format.
 */
export function chooseFormat(files: TokenizerFiles, name?: FormatName): ChosenFormat {
  const frame = makeFrame(files, MARKERS)
  const written = Record.keys(families).find((family) => agrees(frame, families[family].syntax))
  const lacking = written && families[written].needs.find((token) => !frame.vocabulary.controls.has(token))
  const own = lacking ? undefined : written
  const ownSyntax = own ? families[own].syntax(frame) : hermesAsText(frame)
  const chosen = (name: FormatName, syntax: Syntax) => ({ name, format: formatOf(frame, syntax) })

  if (name === "react-json") return chosen(name, reactJsonSyntax(frame, ownSyntax))
  if (own && (name ?? own) === own) return chosen(own, ownSyntax)

  const knowsTools = listsTools(frame)
  const other = knowsTools ? "writes tool calls in a format that Tiltyard lacks" : "knows no tools"
  const but = lacking ? `, but its tokenizer has no ${lacking}` : ""
  const why = `its chat template ${written ? `writes ${written}${but}` : other}`
  if (name && name !== "hermes") throw new Error(`${why}. With no format named, it gets ${own ?? "hermes"}`)
  return { ...chosen("hermes", hermesAsText(frame)), ...(knowsTools ? { warning: why } : {}) }
}

export const hermes = (files: TokenizerFiles): Format => chooseFormat(files, "hermes").format
