/** What both ways to read a page take and give. */
import { head } from "../text.ts"
import type { Found } from "./cache.ts"

/** Only http and https, with no password. */
export function pageUrl(text: string, base?: URL): URL | undefined {
  const url = text.length <= 8000 ? URL.parse(text, base?.href) : null
  return url && /^https?:$/.test(url.protocol) && !url.username && !url.password ? url : undefined
}

export const unreadable = (why: string): Found => ({
  text: `The page cannot be read. ${head(why, 500)}`,
  isError: true,
})

export const pageText = (title: string, url: string, text: string): Found => ({
  text: `${title && `Title: ${head(title, 300)}\n`}URL: ${url}\n\n${text.trim() || "The page has no text."}`,
})

/** Part `number`, from 1. Where it can, a part ends with a line. */
export function partOf(text: string, number: number, characters: number): Found {
  const starts = [0]
  for (let start = 0; text.length - start > characters; starts.push(start)) {
    const line = text.slice(start, start + characters).lastIndexOf("\n") + 1
    start += line > characters / 2 ? line : characters
    // Not between the halves of a surrogate pair.
    if ((text.codePointAt(start - 1) ?? 0) > 0xffff) start--
  }
  const count = starts.length
  if (number > count) return { text: `There is no page ${number}: the last is ${count}.`, isError: true }
  const part = text.slice(starts[number - 1], starts[number])
  return { text: count === 1 ? part : `${part.trimEnd()}\n\n[Page ${number} of ${count}]` }
}
