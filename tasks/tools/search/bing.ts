/** `bing_search`, through Bright Data's SERP API. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { strip } from "../../../core/episode/python-text.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { closedObject } from "../../../core/problems.ts"
import type { ActionSyntax, Builtin } from "../../../core/tools/builtin.ts"
import { Setback } from "../services/line.ts"
import { type Answer, openService } from "../services/service.ts"
import { firstBetween, head } from "../text.ts"
import { cacheFiles, type Found, openCache } from "./cache.ts"
import { AFTER_SEARCH, declareSearch, isChinese, isTooLong, NO_RESULTS, searched, webFields } from "./web.ts"

const Options = closedObject({
  ...webFields({
    url: "https://api.brightdata.com/request",
    variable: "BRIGHTDATA_API_KEY",
    seconds: 60,
    country: "cn",
  }),
  zone: z.string().min(1).default("serp_api1"),
})
type Options = z.output<typeof Options>

/** With nothing found, it has the other parts of a page but no `organic`. */
const Results = z
  .looseObject({ organic: z.array(z.object({ description: z.string().nullish() })).optional() })
  .refine((page) => page.organic ?? (Object.keys(page).length > 0 && !("error" in page)))

/** Bright Data may answer 200, and tell of a failure only in headers. */
function read({ status, header, text, json }: Answer, options: Options): Found | Setback | Fault | undefined {
  if (status !== 200) return undefined
  const code = header("x-brd-error-code") ?? header("x-brd-err-code")
  const why = header("x-brd-error") ?? header("x-brd-err-msg")
  if (code || why || text.trim() === "") {
    const message = `failed: ${[code, why].filter(Boolean).join(": ") || "its reply is empty"}`
    const throttled = code === "client_10110" || Boolean(code?.endsWith("rate_limit"))
    // The other codes that begin so are about the account.
    return code?.startsWith("client_") && !throttled ? environmentFault(message) : new Setback({ message, throttled })
  }
  const page = Results.safeParse(json).data
  if (!page) return undefined
  const snippets = new Set((page.organic ?? []).map(({ description }) => strip(description ?? "")).filter(Boolean))
  const lines = [...snippets]
    .slice(0, options.results)
    .map((snippet, index) => `Page ${index + 1}: ${head(snippet, options.snippetCharacters)}`)
  return { text: lines.join("\n") || NO_RESULTS }
}

const queryIn = (action: string): string =>
  strip(
    firstBetween(action, /<search>/, /<\/search>/) ??
      firstBetween(action, /```\n?search\n/, /\n```/) ??
      AFTER_SEARCH.exec(action)?.[1] ??
      "",
  )

const tool = declareSearch("bing_search", "Bing")

const syntax: ActionSyntax = {
  usage:
    "Use this tool to search the web using Bing. Provide search queries in <search>query</search> tags or ```search\\nquery\\n``` code blocks.",
  stops: ["</search>"],
  accepts: (action) => Effect.succeed(queryIn(action) !== ""),
}

export const bingSearch: Builtin<Options> = {
  Options,
  stateless: true,
  hidden: cacheFiles,
  open: Effect.fnUntraced(function* (options, site) {
    const { url, apiKey, zone, country, results, snippetCharacters, seconds } = options
    const ask = yield* openService("Bright Data", options, site.commons)
    const cached = yield* openCache(options, site)

    const search = Effect.fnUntraced(function* (query: string) {
      const q = query.replaceAll('"', "")
      if (strip(q) === "") return { text: NO_RESULTS }
      const market = isChinese(q) ? { mkt: "zh-CN", setLang: "zh" } : { mkt: "en-US", setLang: "en" }
      const parameters = new URLSearchParams({ q, ...market, brd_json: "1", cc: country })
      const body = { zone, url: `https://www.bing.com/search?${parameters}`, format: "raw" }
      const headers = { authorization: `Bearer ${apiKey}` }
      const asking = ask<Found>({ headers, body, seconds, read: (answer) => read(answer, options) })
      return yield* cached(["bing_search", url, body, results, snippetCharacters], asking)
    })

    const act = Effect.fnUntraced(function* (action: string) {
      const query = queryIn(action)
      if (!isTooLong(query)) return searched(query, (yield* search(query)).text)
      return { observation: "Search query is too long. Please shorten your query.", done: false, valid: false }
    })
    return { syntax, start: () => Effect.succeed({ tools: [tool(({ query }) => search(query))], act }) }
  }),
}
