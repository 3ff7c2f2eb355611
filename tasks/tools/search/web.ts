/** What the web searches have in common. */
import * as z from "zod"
import { Count, Seconds } from "../../../core/task/fields.ts"
import type { Step } from "../../../core/tools/actions.ts"
import { declareTool } from "../../../core/tools/builtin.ts"
import { Key, orVariable, serviceFields, Url } from "../services/service.ts"
import { head } from "../text.ts"
import { cacheFields } from "./cache.ts"

export const NO_RESULTS = "No search results found."

export const webFields = (defaults: { url: string; variable: string; seconds: number; country: string }) => ({
  url: Url.default(defaults.url),
  apiKey: orVariable(
    z.string({ error: `is missing. Give it, or set ${defaults.variable}.` }).pipe(Key),
    defaults.variable,
  ),
  results: Count.max(100).default(10),
  snippetCharacters: Count.default(1000),
  country: z.string().min(1).default(defaults.country),
  seconds: Seconds.default(defaults.seconds),
  ...serviceFields(16),
  ...cacheFields,
})

export const isTooLong = (query: string): boolean => head(query, 500) !== query

/** Japanese has kana among its Chinese characters. */
export const isChinese = (query: string): boolean =>
  /\p{sc=Han}/u.test(query) && !/[\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u.test(query)

/** The rest of the line after `search:`, or of the next line that is not blank. */
export const AFTER_SEARCH = /search:\p{White_Space}*([^\n]*)/iu

export const declareSearch = (name: string, engine: string) =>
  declareTool(
    { name, description: `Searches the web with ${engine}.`, repeatable: true },
    z.object({ query: z.string().trim().min(1).max(500) }),
  )

export const searched = (query: string, results: string): Step => ({
  observation: `<result>Search results for '${query}':\n\n${results}</result>`,
  done: false,
  valid: true,
})
