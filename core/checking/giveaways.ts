/** Whether what the agent is shown gives an answer away. Text that holds it by chance, or by design, does not. */
import { escape as escapeRegExp } from "effect/RegExp"
import { type ToolSchema, textOf } from "../episode/messages.ts"
import type { Spec } from "../task/schema.ts"
import type { Exchange } from "./findings.ts"

export interface Shown {
  /** None with `actions`, which list no tool in the prompt. */
  readonly tools: ReadonlyArray<ToolSchema>
  /** Contents by path, of the work folder's files that may hold an answer. */
  readonly files: ReadonlyMap<string, string>
}

/** A longer prompt may be a passage to read. */
const QUESTION_CHARACTERS = 300

const LABEL = /(?:answer|solution|expected|result|truth)s?["'*]*(?: is| was| ?[:=])[ :"'`*$[{(]*$/i
const KEY_FILE = /(?:^|[^a-z])(?:answers?|solutions?|expected|gold|truth)(?:[^a-z]|$)/i
const BEFORE_CHOICE =
  /(?:(?:\bor|\band|\bthan|\bvs\.?|[/|]|\bone of:?|(?:^| )\(?[A-Ja-j1-9][.):]| [-*•]) ?(?:the |an? )?)["'`]?$/
const AFTER_CHOICE = /^["'`]?(?:(?:, [^,.?]{1,30})*,? (?:or|and|vs\.?) | ?[/|])/

const flat = (text: string) => text.replace(/\s+/g, " ").trim()

export const answersOf = ({ evaluators, solution }: Spec): Array<string> => {
  const references = evaluators.flatMap(({ weight, references = [] }) => (weight === 0 ? [] : references))
  const said = solution?.flatMap((step) => ("answer" in step ? step.answer : [])) ?? []
  const all = [...references, ...said].map((answer) => answer.trim())
  return [...new Set(all)].filter((answer) => answer.length > 1 && !/^(?:yes|no|true|false|none)\.?$/i.test(answer))
}

/** Whether it is too long to turn up by chance. */
const isRare = (answer: string) =>
  /\p{L}/u.test(answer) ? answer.length >= 4 : answer.replace(/\D/g, "").replace(/^0+|0+$/g, "").length >= 5

interface Mention {
  readonly excerpt: string
  readonly isLabelled: boolean
  readonly isChoice: boolean
}

function mentionsOf(answer: string, within: string): Array<Mention> {
  const text = flat(within)
  const escaped = escapeRegExp(flat(answer))
  // Chinese and Japanese put no space around a word.
  const letter = String.raw`[[\p{L}\p{N}_]--[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]]`
  const whole = new RegExp(String.raw`(?<!${letter}|\d[.,])${escaped}(?!${letter}|[.,]\d)`, "gv")
  return [...text.matchAll(whole).take(100)].map(({ index, 0: { length } }) => {
    const before = text.slice(Math.max(0, index - 40), index)
    const after = text.slice(index + length, index + length + 120)
    return {
      excerpt: before + text.slice(index, index + length) + after.slice(0, 40),
      isLabelled: LABEL.test(before),
      isChoice: BEFORE_CHOICE.test(before) || AFTER_CHOICE.test(after),
    }
  })
}

function inPrompt(answer: string, prompt: string, needsTools: boolean): Mention | undefined {
  const mentions = mentionsOf(answer, prompt)
  const stands = isRare(answer) && (needsTools || prompt.length <= QUESTION_CHARACTERS)
  const isOffered = mentions.some(({ isChoice }) => isChoice)
  return mentions.find(({ isLabelled, isChoice }) => (isLabelled && !isChoice) || (stands && !isOffered))
}

function inTool(answer: string, { description, parameters }: ToolSchema): Mention | undefined {
  const texts = [description]
  JSON.stringify(parameters, (key, value: unknown) => {
    if (["description", "default", "examples"].includes(key)) texts.push(...[value].flat().map(String))
    return value
  })
  // Descriptions are full of plain words.
  const stands = isRare(answer) && !/^[A-Za-z]?[a-z]*$/.test(answer)
  return mentionsOf(answer, texts.join("\n")).find(({ isLabelled, isChoice }) => !isChoice && (isLabelled || stands))
}

/** `exchanges` are the solution's. Gives each place, with its words. */
export function giveaways(spec: Spec, { tools, files }: Shown, exchanges: ReadonlyArray<Exchange>): Array<string> {
  const prompt = spec.instruction.map(({ content }) => textOf(content)).join("\n")
  const needsTools = exchanges.length > 0

  function inFile(answer: string, path: string, text: string): Mention | undefined {
    const name = path.slice(path.lastIndexOf("/") + 1)
    const reads = ({ asked, result }: Exchange) => (asked + result).includes(name) && result.includes(answer)
    if (prompt.includes(name) || exchanges.some(reads)) return undefined
    const isKey = KEY_FILE.test(path) || (needsTools && isRare(answer) && text.trim() === answer)
    return mentionsOf(answer, text).find(({ isLabelled }) => isKey || (isLabelled && isRare(answer)))
  }

  const answers = answersOf(spec)
  const at = (place: string, find: (answer: string) => Mention | undefined) => {
    const found = answers.map(find).find(Boolean)
    return found ? [`in ${place}: ${found.excerpt}`] : []
  }
  return [
    ...at("the prompt", (answer) => inPrompt(answer, prompt, needsTools)),
    ...tools.flatMap((tool) => at(`the description of ${tool.name}`, (answer) => inTool(answer, tool))),
    ...[...files].flatMap(([path, text]) => at(`the file ${path}`, (answer) => inFile(answer, path, text))),
  ]
}
