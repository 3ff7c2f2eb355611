/** A job for Piston: how an action writes one, and which ones would make the server fail. */
import { posix } from "node:path"
import { parseXml, XmlElement, XmlText } from "@rgrove/parse-xml"
import * as Predicate from "effect/Predicate"
import { strip } from "../../../core/episode/python-text.ts"

/** As the model wrote it. The server judges what `flawOf` does not. */
export interface Job {
  readonly language?: unknown
  readonly version?: unknown
  readonly args?: unknown
  readonly stdin?: unknown
  readonly files: ReadonlyArray<{ readonly name?: unknown; readonly content?: unknown }>
}

const EXTENSIONS = new Map(
  Object.entries({
    python: "py",
    javascript: "js",
    typescript: "ts",
    csharp: "cs",
    rust: "rs",
    ruby: "rb",
    kotlin: "kt",
  }),
)
const OWN_EXTENSION = ["java", "c", "cpp", "go", "php", "swift", "scala"]

export function fileName(language: string, index: number): string {
  const lower = language.toLowerCase()
  return `file${index}.${EXTENSIONS.get(lower) ?? (OWN_EXTENSION.includes(lower) ? lower : language)}`
}

/** What comes before the first element inside it. */
function leadingText({ children }: XmlElement): string {
  const end = children.findIndex((child) => child instanceof XmlElement)
  return children
    .slice(0, end < 0 ? undefined : end)
    .map((child) => (child instanceof XmlText ? child.text : ""))
    .join("")
}

function fromXml(text: string): Job | undefined {
  const elements = parseXml(text).root?.children.filter((child) => child instanceof XmlElement) ?? []
  const fields = new Map(elements.map((element) => [element.name, strip(leadingText(element))]))
  const files = elements
    .filter(({ name }) => name === "file")
    .map((element, index) => ({ name: element.attributes.name ?? `file${index}`, content: leadingText(element) }))
  if (!fields.has("language") || files.length === 0) return undefined
  const args = fields.get("args")?.match(/\P{White_Space}+/gu) ?? []
  return { language: fields.get("language"), version: fields.get("version"), stdin: fields.get("stdin"), args, files }
}

function fromJson(text: string): Job | undefined {
  const { language, version, args, stdin, files } = JSON.parse(text)
  const isFile = (file: unknown) => Predicate.isObject(file) && "content" in file
  if (language === undefined || !Array.isArray(files) || files.length === 0 || !files.every(isFile)) return undefined
  const named = files.map((file, index) => ("name" in file ? file : { ...file, name: fileName(language, index) }))
  // Throws now, and not when it is sent, if it is nested too deeply.
  JSON.stringify(files.concat(language, version, args, stdin), (_, value) => value)
  return { language, version, args, stdin, files: named }
}

/** The whole action is one `<piston>` element or one JSON object. */
export function jobIn(action: string): Job | undefined {
  const text = strip(action)
  try {
    if (text.startsWith("<piston>") && text.endsWith("</piston>")) return fromXml(text)
    return text.startsWith("{") ? fromJson(text) : undefined
  } catch {
    return undefined
  }
}

/** Piston answers these with a bare 500, which is a fault, and would let a policy escape its score. */
export function flawOf({ args, stdin, files }: Job): string | undefined {
  if (typeof (stdin ?? "") !== "string") return "stdin must be text."
  const isWord = (word: unknown) => typeof word === "number" || (typeof word === "string" && !word.includes("\0"))
  if (!Array.isArray(args ?? []) || ![args ?? []].flat().every(isWord)) return "args must be a list of words."
  const paths = new Set<string>()
  const folders = new Set<string>()
  for (const [index, file] of files.entries()) {
    const name = file.name || `file${index}.code`
    if (typeof name !== "string" || name.includes("\0") || Buffer.byteLength(name) > 255)
      return "A file's name must be text of at most 255 bytes."
    const path = posix.join(".", name.toWellFormed())
    if (path === "." || path.startsWith("..") || path.endsWith("/")) return `"${name}" is no file in the work folder.`
    paths.add(path)
    for (let folder = posix.dirname(path); folder !== "."; folder = posix.dirname(folder)) folders.add(folder)
  }
  const both = [...paths].find((path) => folders.has(path))
  return both && `"${both}" is both a file and a folder.`
}
