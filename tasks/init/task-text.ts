/** The text of a new task file. What servers and settings say goes in as YAML values, or as comments of one line. */
import { Document, isCollection, visit } from "yaml"
import type { ToolSchema } from "../../core/episode/messages.ts"
import { escapeFields } from "./client-variables.ts"
import type { Entry } from "./entry.ts"

export const SCHEMA_FILE = "tiltyard.schema.json"

interface Draft {
  readonly name: string
  readonly servers: ReadonlyArray<Entry>
  /** Those that did not start. */
  readonly failed: ReadonlyArray<{ readonly entry: Entry; readonly why: string }>
  /** None if the servers were not started. */
  readonly tools: ReadonlyArray<ToolSchema>
  readonly sandbox: Readonly<Record<string, unknown>>
}

const WIDTH = 110

const oneLine = (text: string): string => text.replace(/[\s\p{C}]+/gu, " ").trim()

export function summaryOf({ description }: ToolSchema, most: number): string {
  const [sentence = ""] = oneLine(description).split(/(?<=\.) /, 1)
  return sentence.length > most ? `${sentence.slice(0, most).replace(/ \S*$/, "").toWellFormed()}…` : sentence
}

const comment = (text: string): Array<string> =>
  (oneLine(text).match(new RegExp(String.raw`\S.{0,${WIDTH}}(?= |$)|\S+`, "gu")) ?? []).map((line) => `# ${line}`)

const indented = (lines: ReadonlyArray<string>) => lines.map((line) => `  ${line}`)
const switchedOff = (lines: ReadonlyArray<string>) => lines.map((line) => `# ${line}`)

function yaml(value: unknown, flow: (key: string) => boolean = () => false): Array<string> {
  const document = new Document(value)
  visit(document, {
    Scalar(_, scalar) {
      if (/\p{C}/u.test(String(scalar.value))) scalar.type = "QUOTE_DOUBLE"
    },
    Pair(_, { key, value }) {
      if (flow(String(key)) && isCollection(value)) value.flow = true
    },
  })
  const options = { lineWidth: 0, blockQuote: false, doubleQuotedAsJSON: true }
  return document.toString(options).trimEnd().split("\n")
}

/** Arguments of the shape that a tool asks for. */
function blank(schema: unknown, depth = 0): unknown {
  const { type, properties, required, items, enum: choices } = Object(schema)
  if (Array.isArray(choices)) return choices[0]
  if (depth > 4) return "…"
  if (type === "array") return [blank(items, depth + 1)]
  if (type !== "object") return type === "boolean" ? false : ["number", "integer"].includes(type) ? 0 : "…"
  const keys: Array<string> = Array.isArray(required) ? required : []
  return Object.fromEntries(keys.map((key) => [key, blank(properties?.[key], depth + 1)]))
}

function serverLines({ name, value, variables, notes, warnings }: Entry): Array<string> {
  const remarks = [
    ...notes.map((note) => `Note: ${note}`),
    ...warnings.map((warning) => `Warning: ${warning}`),
    ...variables.map(({ name, about }) => `Set ${name} in your shell or in .env: ${about}`),
  ]
  return [...remarks.flatMap(comment), ...yaml({ [escapeFields(name)]: value }, (key) => key === "args")]
}

function toolLines(tools: Draft["tools"]): Array<string> {
  if (tools.length === 0) return ["# The agent is shown every tool, unless you list some.", "# tools: []"]
  const lines = tools.flatMap((tool) => {
    const summary = summaryOf(tool, Math.max(40, WIDTH - tool.name.length))
    return yaml([escapeFields(tool.name)]).map((line) => (summary ? `${line} # ${summary}` : line))
  })
  return ["# Keep only those that the task needs: each is described in every prompt.", "tools:", ...indented(lines)]
}

export function taskText({ name, servers, failed, tools, sandbox }: Draft): string {
  const [first] = tools
  const call = first && yaml([{ tool: first.name, arguments: blank(first.parameters) }], (key) => key === "arguments")
  const parts = [
    [
      `# yaml-language-server: $schema=./${SCHEMA_FILE}`,
      "# This runs as it is, but tests nothing until you have written the three parts marked TODO.",
      ...yaml({ name }),
    ],
    ["# One task for each row, which fills in each {{field}} below.", "# dataset: rows.csv", "# heldOut: 0.2"],
    ["# TODO: say what the agent is to do.", "instruction: Reply with the word ready."],
    [
      "mcpServers:",
      ...indented(servers.flatMap(serverLines)),
      ...indented(
        failed.flatMap(({ entry, why }) => [...comment(`Did not start: ${why}`), ...switchedOff(serverLines(entry))]),
      ),
    ],
    toolLines(tools),
    ["# The first contents of {{workdir}}, the folder in which the servers start.", '# files: { notes.txt: "…" }'],
    Object.keys(sandbox).length > 0
      ? yaml({ sandbox }, () => true)
      : ["# Servers have no network unless it is given.", "# sandbox: { network: true }"],
    [
      "# If the servers keep nothing outside {{workdir}}, this saves starting them for each episode.",
      "# stateless: true",
    ],
    [
      "# TODO: score what the agent did. The reward is 1 when all pass.",
      "evaluators:",
      "  - { type: answer, equals: ready }",
      "  # A server's state, by calling any of its tools once the agent has stopped:",
      '  # - { type: tool, tool: NAME, arguments: {}, contains: "…" }',
      "  # The work folder, by a command's exit code:",
      "  # - { type: command, run: [test, -f, notes.txt] }",
    ],
    [
      "# TODO: calls and an answer that earn full reward. `tiltyard check` plays them.",
      "solution:",
      ...indented(switchedOff(call ?? [])),
      "  - { answer: ready }",
    ],
  ]
  return `${parts.map((lines) => lines.join("\n")).join("\n\n")}\n`
}
