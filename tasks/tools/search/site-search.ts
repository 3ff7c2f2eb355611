/** A web search of a `site`: BM25 over its pages, each shown by the line that has most of the query. */
import { readdir } from "node:fs/promises"
import { sep } from "node:path"
import * as Effect from "effect/Effect"
import type { Commons } from "../../../core/tools/commons.ts"
import { fromSite, SITE } from "../site.ts"
import { sharedIndex, USUAL_RANKING } from "./shared-index.ts"
import { termsOf } from "./terms.ts"

/** Bounds the work of a query. */
const SNIPPET_WITHIN = 20_000

/** A passage is a page's path, its title and its text. */
async function readPages(folder: string, take: (passage: string) => void, signal: AbortSignal): Promise<void> {
  const { readable } = await import("./html.ts")
  const names = (await readdir(folder, { recursive: true })).filter((name) => /\.(html?|txt)$/i.test(name))
  let count = 0
  for (const name of names.sort()) {
    signal.throwIfAborted()
    const path = `/${name.split(sep).map(encodeURIComponent).join("/")}`
    const { status, bytes } = await fromSite(folder, path)
    if (status !== 200) continue
    const { title, text } = /txt$/i.test(name) ? { title: "", text: String(bytes) } : readable(String(bytes))
    take(`${path}\n${(title || name).replace(/\s+/g, " ")}\n${text}`)
    count++
  }
  if (count === 0) throw new Error(`${folder} holds no .html or .txt page.`)
}

function resultOf(passage: string, wanted: ReadonlySet<string>) {
  const [path = "", title, ...lines] = passage.slice(0, SNIPPET_WITHIN).split("\n")
  const ranked = lines.map((line) => ({ line, hits: wanted.intersection(new Set(termsOf(line))).size }))
  const [best] = ranked.sort((a, b) => b.hits - a.hits || b.line.length - a.line.length)
  return { title, link: SITE.origin + path, snippet: best?.line }
}

export const openSiteSearch = Effect.fnUntraced(function* (folder: string, commons: Commons["Service"]) {
  const find = yield* sharedIndex(commons, "google_search", folder, readPages)
  return (query: string, topk: number) => {
    const wanted = new Set(termsOf(query))
    return find(query, { topk, ...USUAL_RANKING }).map(({ passage }) => resultOf(passage, wanted))
  }
})
