/** Reads the MCP settings of Claude Desktop, Cursor or VS Code, whole or as a pasted part. No error quotes a value. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { findNodeAtLocation, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser"
import * as z from "zod"
import { BadInput } from "../../core/errors.ts"
import type { FieldPath, Locate } from "../../core/problems.ts"
import { nameFor } from "./server-name.ts"

export interface Written {
  readonly name: string
  readonly entry: Readonly<Record<string, unknown>>
  /** Paths are within the entry. */
  readonly locate: Locate
}

/** A value that VS Code asks for when a server starts. */
const Input = z.object({
  id: z.string(),
  description: z.string().optional().catch(undefined),
  default: z.string().optional().catch(undefined),
  password: z.boolean().catch(false),
})

export type Input = z.output<typeof Input>

interface ClientSettings {
  readonly servers: ReadonlyArray<Written>
  readonly inputs: ReadonlyArray<Input>
}

/** Where VS Code's `servers` and `inputs` lie: mcp.json, settings.json, a .code-workspace and a devcontainer.json. */
const SECTIONS = [[], ["mcp"], ["settings", "mcp"], ["customizations", "vscode", "mcp"]]
const SERVERS = [["mcpServers"], ["mcp.servers"], ...SECTIONS.map((section) => [...section, "servers"])]
const INPUTS = [["mcp.inputs"], ...SECTIONS.map((section) => [...section, "inputs"])]

const FENCE = /^[ \t]*```\w*[ \t]*$/gm
/** A key, where a whole file would have a brace. */
const FRAGMENT = /^(?:\s|\/\/.*|\/\*[\s\S]*?\*\/)*"/

const isServer = (node: Node | undefined): boolean =>
  ["command", "url", "serverUrl"].some((key) => node && findNodeAtLocation(node, [key])?.type === "string")

const pairsIn = (node: Node) =>
  (node.type === "object" ? (node.children ?? []) : []).flatMap(({ children: [key, value] = [] }) =>
    key && value ? [{ key: String(key.value), value }] : [],
  )

function whatIsWrong({ error, offset }: ParseError, text: string): string {
  if (/[“”‘’']/.test(text[offset] ?? "")) return 'JSON needs straight double quotes (")'
  if (/[^\S \t\n]/.test(text[offset] ?? "")) return "this line has a space of another kind, such as web pages use"
  const code = printParseErrorCode(error)
  if (code === "InvalidEscapeCharacter") return "a backslash in JSON is written twice"
  return `this is not JSON: ${code.replace(/\B[A-Z]/g, " $&").toLowerCase()}`
}

export const readClientSettings = Effect.fnUntraced(function* (
  file: string,
  source: string,
): Effect.fn.Return<ClientSettings, BadInput> {
  const bare = source.replace(/\r\n?/g, "\n").replace(FENCE, "").trimEnd()
  const text = FRAGMENT.test(bare) ? `{${bare}\n}` : bare.replace(/(?<=\}),$/, "")
  const at = (offset: number) => `${file}:${text.slice(0, Math.min(offset, bare.length)).split("\n").length}`
  const refuse = (offset: number, why: string) => new BadInput({ message: `${at(offset)}: ${why}.` })

  const errors: Array<ParseError> = []
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true })
  if (errors[0]) return yield* refuse(errors[0].offset, whatIsWrong(errors[0], text))
  if (!root) return yield* new BadInput({ message: `${file}: it is empty.` })

  /** A number stays as it was typed, since it becomes a word of a command. */
  function dataOf(node: Node): unknown {
    if (node.type === "number") return text.slice(node.offset, node.offset + node.length)
    if (node.type === "array") return node.children?.map(dataOf)
    if (node.type !== "object") return node.value
    return Object.fromEntries(pairsIn(node).map(({ key, value }) => [key, dataOf(value)]))
  }

  function locateIn(node: Node, path: FieldPath): string {
    const found = findNodeAtLocation(
      node,
      path.filter((key) => typeof key !== "symbol"),
    )
    return found ? at(found.offset) : locateIn(node, path.slice(0, -1))
  }

  // A key may be there twice, where two pasted snippets each brought it.
  const find = (paths: ReadonlyArray<ReadonlyArray<string>>) =>
    paths.flatMap(([first, ...rest]) =>
      pairsIn(root).flatMap(({ key, value }) => (key === first ? (findNodeAtLocation(value, rest) ?? []) : [])),
    )
  const maps = find(SERVERS)
  const notMap = maps.find(({ type }) => type !== "object")
  if (notMap) return yield* refuse(notMap.offset, "the servers must be a map, by their names")

  const lone = Object(dataOf(root))
  const pairs =
    maps.length > 0
      ? maps.flatMap(pairsIn)
      : isServer(root)
        ? [{ key: typeof lone.name === "string" ? lone.name : nameFor(lone), value: root }]
        : pairsIn(root).filter(({ value }) => isServer(value))
  if (pairs.length === 0) {
    return yield* new BadInput({ message: `${file}: it has no server under "mcpServers", "servers" or "mcp".` })
  }

  const servers: Array<Written> = []
  for (const { key: name, value } of pairs) {
    const entry = dataOf(value)
    if (!Predicate.isObject(entry)) return yield* refuse(value.offset, `server "${name}" must be a map of keys`)
    if (servers.some((each) => each.name === name)) return yield* refuse(value.offset, `"${name}" is there twice`)
    servers.push({ name, entry, locate: (path) => locateIn(value, path) })
  }
  const inputs = find(INPUTS).flatMap((list) =>
    [dataOf(list)].flat().flatMap((each) => Input.safeParse(each).data ?? []),
  )
  return { servers, inputs }
})
