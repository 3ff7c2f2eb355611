/** The part of a page's accessibility tree that is in view, written as WebArena writes it. */
import type { Protocol } from "puppeteer-core"

export const VIEWPORT = { width: 1280, height: 720 }

export interface Rect {
  readonly x: number
  readonly y: number
  readonly width: number
  readonly height: number
}

export interface Line {
  readonly id: string
  readonly depth: number
  readonly role: string
  readonly name: string
  readonly properties: ReadonlyArray<string>
  /** Its node of the document. */
  readonly element: number
  readonly rect: Rect
}

type Node = Protocol.Accessibility.AXNode

export function partInView({ x, y, width, height }: Rect): Rect {
  const [left, top] = [Math.max(x, 0), Math.max(y, 0)]
  const [right, bottom] = [Math.min(x + width, VIEWPORT.width), Math.min(y + height, VIEWPORT.height)]
  return { x: left, y: top, width: Math.max(0, right - left), height: Math.max(0, bottom - top) }
}

/** WebArena multiplies by the height where it means to divide, so nearly any overlap counts. */
export function isInView(rect: Rect): boolean {
  const part = partInView(rect)
  return ((part.width * part.height) / rect.width) * rect.height >= 0.6
}

const UNSAID = new Set(["focusable", "editable", "readonly", "level", "settable", "multiline", "invalid"])

/** Roles that are left out where they have nothing to say. */
const PLAIN = new Set(
  "generic img list strong paragraph banner navigation Section LabelText Legend listitem".split(" "),
)

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", " ": " " }

/** Python's `repr`. */
function quoted(text: string): string {
  const escaped = text.replace(/[\\\p{C}\p{Z}]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0
    const [letter, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8]
    return ESCAPES[character] ?? `\\${letter}${code.toString(16).padStart(Number(digits), "0")}`
  })
  return text.includes("'") && !text.includes('"') ? `"${escaped}"` : `'${escaped.replaceAll("'", "\\'")}'`
}

const propertiesOf = ({ properties = [] }: Node): Array<string> =>
  properties
    .filter(({ name, value }) => !UNSAID.has(name) && value.value !== undefined)
    .map(({ name, value: { value } }) => `${name}: ${value === true ? "True" : value === false ? "False" : value}`)

/** `rects` are by node of the document. What is out of view gives way to its children, and text that adjoins is joined. */
export function linesOf(nodes: ReadonlyArray<Node>, rects: ReadonlyMap<number, Rect>): Array<Line> {
  const byId = new Map(nodes.toReversed().map((node) => [node.nodeId, node]))
  const [root] = nodes
  if (!root) return []

  function shownUnder(parent: Node) {
    const shown: Array<{ node: Node; rect: Rect; name: string | undefined }> = []
    const waiting = (parent.childIds ?? []).toReversed()
    for (let id = waiting.pop(); id !== undefined; id = waiting.pop()) {
      const node = byId.get(id)
      // So that a cycle ends.
      if (!node || !byId.delete(id)) continue
      const rect = rects.get(node.backendDOMNodeId ?? -1)
      const last = shown.at(-1)
      if (!rect || !isInView(rect)) for (const child of (node.childIds ?? []).toReversed()) waiting.push(child)
      else if (last && isText(last.node) && isText(node)) last.name += node.name?.value ?? ""
      else shown.push({ node, rect, name: node.name?.value })
    }
    return shown
  }

  const lines: Array<Line> = []
  const corner = { x: 0, y: 0, width: 10, height: 10 }
  const waiting = [{ node: root, rect: corner, name: root.name?.value as string | undefined, depth: 0 }]
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const { node, rect, name, depth } = next
    const [role, properties] = [String(node.role?.value), propertiesOf(node)]
    const isSaid =
      name !== undefined && (name.trim() !== "" || (properties.length > 0 ? role !== "listitem" : !PLAIN.has(role)))
    if (isSaid)
      lines.push({ id: node.nodeId, depth, role, name, properties, element: node.backendDOMNodeId ?? 0, rect })
    for (const child of shownUnder(node).reverse()) waiting.push({ ...child, depth: depth + Number(isSaid) })
  }
  return lines
}

const isText = (node: Node): boolean => node.role?.value === "StaticText"

/**
 * Text that one of the three lines before it holds is left out. VerlTool's `lossy` form also drops text of under five
 * characters, and most that has an apostrophe.
 */
export function written(lines: ReadonlyArray<Line>, lossy: boolean, most: number): string {
  const kept: Array<string> = []
  let room = most
  for (const { id, depth, role, name, properties } of lines) {
    const said = quoted(name.slice(0, most))
    const line = "\t".repeat(depth) + [`[${id}]`, role, said, ...properties].join(" ")
    if (role === "StaticText") {
      const text = lossy ? /^'([^']+)'/.exec(said)?.[1] : said.slice(1, -1).trim()
      if (!text || (lossy && [...name.slice(0, 10)].length < 5)) continue
      // A short text is found by chance, in an id say.
      const sought = text.length < 5 && !lossy ? `'${text}'` : text
      if (kept.slice(-3).some((earlier) => earlier.includes(sought))) continue
    }
    if (line.length > room) return [...kept, line.slice(0, room).toWellFormed(), "[the rest is left out]"].join("\n")
    kept.push(line)
    room = Math.max(0, room - line.length - 1)
  }
  return kept.join("\n")
}
