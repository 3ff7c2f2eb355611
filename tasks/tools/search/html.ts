/** HTML as readable text, with a little Markdown. It builds no tree, so its time is linear however a page nests. */
import { Tokenizer } from "htmlparser2"

const names = (text: string) => new Set(text.split(" "))

/** Dropped when they close, so that one left open loses nothing. */
const DROPPED = names("script style noscript template svg iframe select nav title")
const PARAGRAPHS = names("p h1 h2 h3 h4 h5 h6 pre blockquote table ul ol dl hr section article header footer figure")
const LINES = names("br div li tr dt dd main aside form caption figcaption details summary address")

/** Links can make the text far longer than the page. */
const MOST_CHARACTERS = 4 * 2 ** 20

/** From the narrowest. */
const GAPS = ["", " ", " | ", "\n", "\n\n"]

class Writer {
  /** A gap and a text, by turns. */
  readonly parts: Array<string> = []
  #characters = 0
  /** What parts the next text from the last, and what it begins with. */
  #gap = ""
  #mark = ""

  /** The widest of the gaps in a row is kept. */
  gap(gap: string): void {
    if (GAPS.indexOf(gap) > GAPS.indexOf(this.#gap)) this.#gap = gap
  }

  mark(mark: string): void {
    this.#mark = mark
  }

  write(text: string): void {
    if (text === "" || this.#characters > MOST_CHARACTERS) return
    this.#characters += text.length
    this.parts.push(this.#gap, this.#mark + text)
    this.#gap = this.#mark = ""
  }

  /** Adds to the last text, before any gap. */
  attach(text: string): void {
    if (this.#characters > MOST_CHARACTERS) return
    this.#characters += text.length
    this.parts.push("", text)
  }

  flow(text: string): void {
    const spaced = text.replace(/\s+/g, " ")
    if (spaced.startsWith(" ")) this.gap(" ")
    this.write(spaced.trim())
    if (spaced.endsWith(" ")) this.gap(" ")
  }

  /** Takes back the parts from `start` on, but not the gap before them. */
  cut(start: number): string {
    const [gap = "", ...rest] = this.parts.splice(start)
    this.gap(gap)
    const text = rest.join("")
    this.#characters -= text.length
    return text
  }
}

/** With a `url` to resolve them against, links are kept. Where a page marks its `<main>` part, the rest is left out. */
export function readable(html: string, url?: string): { title: string; text: string } {
  const out = new Writer()
  const opened = new Map<string, Array<number>>()
  let [tag, attribute, value, title, base] = ["", "", "", "", url]
  let attributes = new Map<string, string>()
  let link: { readonly to: string; readonly start: number } | undefined
  let main: { readonly start: number; end?: number } | undefined
  let verbatim = 0

  function part(name: string): void {
    if (PARAGRAPHS.has(name)) out.gap("\n\n")
    else if (LINES.has(name)) out.gap("\n")
  }

  function open(isClosed: boolean): void {
    part(tag)
    const href = attributes.get("href")
    if (DROPPED.has(tag) && !isClosed) {
      if (!opened.has(tag)) opened.set(tag, [])
      opened.get(tag)?.push(out.parts.length)
    } else if (/^h[1-6]$/.test(tag)) out.mark(`${"#".repeat(Number(tag[1]))} `)
    else if (tag === "li") out.mark("- ")
    else if (tag === "td" || tag === "th") out.gap(" | ")
    else if (tag === "pre") verbatim++
    else if (tag === "main") main ??= { start: out.parts.length }
    else if (tag === "img" && attributes.get("alt")?.trim()) out.flow(` [image: ${attributes.get("alt")}] `)
    else if (base && href && (tag === "a" || tag === "base")) {
      const to = href.startsWith("#") ? undefined : URL.parse(href, base)?.href
      if (!to?.startsWith("http") || to.length > 2000) return
      if (tag === "base") base = to
      else link = { to, start: out.parts.length }
    }
  }

  function close(name: string): void {
    const start = opened.get(name)?.pop()
    const dropped = start === undefined ? "" : out.cut(start)
    if (name === "title" && !opened.get("svg")?.length) title ||= dropped.trim()
    else if (name === "pre") verbatim = Math.max(0, verbatim - 1)
    else if (name === "main" && main) main.end = out.parts.length
    else if (name === "li" || /^h[1-6]$/.test(name)) out.mark("")
    else if (name === "a" && link) {
      if (out.parts.length > link.start) out.attach(` (${link.to})`)
      link = undefined
    }
    part(name)
  }

  const text = (found: string) => (verbatim > 0 ? out.write(found) : out.flow(found))
  const ignore = () => {}
  const tokenizer = new Tokenizer(
    {},
    {
      onopentagname(start, end) {
        tag = html.slice(start, end).toLowerCase()
        attributes = new Map()
      },
      onattribname(start, end) {
        attribute = html.slice(start, end).toLowerCase()
        value = ""
      },
      onattribdata(start, end) {
        value += html.slice(start, end)
      },
      onattribentity(code) {
        value += String.fromCodePoint(code)
      },
      onattribend: () => void attributes.set(attribute, value),
      onopentagend: () => open(false),
      // Only in SVG does the slash close anything.
      onselfclosingtag: () => open(tag === "svg"),
      onclosetag: (start, end) => close(html.slice(start, end).toLowerCase()),
      ontext: (start, end) => text(html.slice(start, end)),
      ontextentity: (code) => text(String.fromCodePoint(code)),
      oncdata: ignore,
      oncomment: ignore,
      ondeclaration: ignore,
      onprocessinginstruction: ignore,
      onend: ignore,
    },
  )
  tokenizer.write(html)
  tokenizer.end()
  // A page may have been cut off inside one.
  close("script")
  close("style")
  const joined = (parts: ReadonlyArray<string>) => parts.join("").trim()
  return { title, text: (main && joined(out.parts.slice(main.start, main.end))) || joined(out.parts) }
}
