/** A Dockerfile's instructions, and the rules by which their words are read. It does no I/O. */
import * as z from "zod"

export interface Instruction {
  readonly keyword: string
  readonly flags: Readonly<Record<string, string>>
  /** What follows the flags, on one line unless it holds a here-document. */
  readonly text: string
  readonly line: number
}

type Variables = Readonly<Record<string, string | undefined>>

const CONTINUES = /\\[ \t]*$/
const isRemark = (line: string): boolean => /^\s*(#|$)/.test(line)

/** Comments and empty lines go first, also from inside a continued line, where parsers on npm leave them. */
export function parseDockerfile(source: string): Array<Instruction> {
  const lines = source.replace(/^\uFEFF/, "").split(/\r?\n/)
  const instructions: Array<Instruction> = []
  for (let at = 0; at < lines.length; ) {
    const line = at + 1
    let whole = lines[at++] ?? ""
    if (instructions.length === 0 && /^#\s*escape\s*=\s*`/i.test(whole)) {
      instructions.push({ keyword: "# escape", flags: {}, text: "", line })
    }
    if (isRemark(whole)) continue
    for (; CONTINUES.test(whole) && at < lines.length; at++) {
      if (!isRemark(lines[at] ?? "")) whole = whole.replace(CONTINUES, "") + lines[at]
    }
    const marker = /\s<<-?["']?(\w+)/.exec(whole)?.[1]
    const end = marker ? lines.findIndex((each, index) => index >= at && each.trim() === marker) : -1
    if (end >= 0) [whole, at] = [[whole, ...lines.slice(at, end)].join("\n"), end + 1]
    const [, keyword = "", flags = "", text = ""] = /^\s*(\S+)((?:\s+--\S+)*)(.*)/s.exec(whole) ?? []
    const named = [...flags.matchAll(/--([^=\s]+)=?(\S*)/g)].map(([, name, value]) => [name, value])
    instructions.push({ keyword: keyword.toUpperCase(), flags: Object.fromEntries(named), text: text.trim(), line })
  }
  return instructions
}

/** The words of an instruction in its JSON form. */
export function jsonWords(text: string): Array<string> | undefined {
  try {
    return z.array(z.string()).parse(JSON.parse(text))
  } catch {
    return undefined
  }
}

const VARIABLE = String.raw`\$(?:(\w+)|\{(\w+)(?:(:?[-+])((?:\$\{[^}]*\}|[^}])*))?\})`
const WORD = /(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\{[^}]*\}|\S)+/g

/** Takes quotes and escapes out, and puts variables in. */
export function expand(text: string, variables: Variables, quoted = false): string {
  // Inside double quotes no quote is special, and two empty groups keep the others in their places.
  const escapes = quoted ? String.raw`\\([$"\\])()()` : String.raw`\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)"`
  const piece = new RegExp(`${escapes}|${VARIABLE}`, "g")
  return text.replace(piece, (_, ...groups: Array<string | undefined>) => {
    const [escaped, single, double = "", bare, braced, operator = "", other = ""] = groups
    const name = bare ?? braced
    if (name === undefined) return escaped ?? single ?? expand(double, variables, true)
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined
    const isSet = operator.startsWith(":") ? Boolean(value) : value !== undefined
    if (operator.endsWith("+")) return isSet ? expand(other, variables) : ""
    return isSet ? (value ?? "") : expand(other, variables)
  })
}

export const wordsOf = (text: string, variables: Variables): Array<string> =>
  (text.match(WORD) ?? []).map((word) => expand(word, variables))

/** The names of an ARG or ENV, each with its value if it has one. */
export const pairsOf = (text: string, variables: Variables): Array<[string, string | undefined]> =>
  wordsOf(text, variables).map((word) => {
    const [name = "", value] = word.split(/=(.*)/s)
    return [name, value]
  })

interface Stage {
  readonly name: string | undefined
  /** An image, an earlier stage or `scratch`. */
  readonly from: string
  readonly instructions: Array<Instruction>
}

/** `globals` are the ARGs before the first FROM. */
export function stagesOf(instructions: ReadonlyArray<Instruction>, args: Variables) {
  const globals: Record<string, string | undefined> = {}
  const stages: Array<Stage> = []
  for (const instruction of instructions) {
    if (instruction.keyword === "FROM") {
      const [from = "", , name] = wordsOf(instruction.text, globals)
      stages.push({ name: name?.toLowerCase(), from, instructions: [] })
    } else if (stages.length > 0) {
      stages.at(-1)?.instructions.push(instruction)
    } else {
      for (const [name, value] of pairsOf(instruction.text, globals)) globals[name] = args[name] ?? value
    }
  }
  return { globals, stages }
}

/** The images that a build starts from or copies from. */
export function baseImages(instructions: ReadonlyArray<Instruction>, args: Variables): Array<string> {
  const { stages } = stagesOf(instructions, args)
  const named = stages.flatMap(({ from, instructions }, at) =>
    [from, ...instructions.flatMap(({ flags }) => flags.from ?? [])].filter(
      (name) =>
        name !== "scratch" &&
        !/^\d+$/.test(name) &&
        !stages.slice(0, at).some((stage) => stage.name === name.toLowerCase()),
    ),
  )
  return [...new Set(named)]
}
