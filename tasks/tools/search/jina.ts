/** Has Jina's Reader fetch a page. What is wrong with the page is a result, and what is wrong with Jina a fault. */
import { isIP } from "node:net"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as z from "zod"
import { type Allow, allowedAddresses } from "../addresses.ts"
import type { Answer, Ask } from "../services/service.ts"
import type { Found } from "./cache.ts"
import { pageText, unreadable } from "./page.ts"

interface JinaOptions {
  readonly apiKey?: string | undefined
  readonly allow: Allow
  readonly seconds: number
  readonly links: boolean
}

const Part = z.string().nullish()
const Page = z.object({ data: z.object({ title: Part, url: Part, content: z.string(), warning: Part }) })
const Failure = z.object({ status: z.number(), message: z.string() })

/** A bad or unknown host, a page that keeps failing, is too large or will not load, and one that is barred. */
const ABOUT_THE_PAGE = /^(40001|40301|41302|42206|451\d\d|5030[45])$/

function read({ status, json, isCut }: Answer, url: URL): Found | undefined {
  if (status !== 200) {
    const failure = Failure.safeParse(json).data
    return failure && ABOUT_THE_PAGE.test(String(failure.status)) ? unreadable(failure.message) : undefined
  }
  if (isCut) return unreadable("It is too large.")
  const page = Page.safeParse(json).data?.data
  const failed = /^Target URL returned error (\d+)/m.exec(page?.warning ?? "")
  if (failed) return unreadable(`The site answered ${failed[1]}.`)
  return page && pageText(page.title ?? "", page.url ?? url.href, page.content)
}

export const readThroughJina = Effect.fnUntraced(function* (ask: Ask, url: URL, options: JinaOptions) {
  const { apiKey, allow, seconds, links } = options
  // What any other name resolves to, only the Reader's own machine can tell.
  if (url.hostname === "localhost" || isIP(url.hostname.replace(/[[\]]/g, ""))) {
    const checked = yield* Effect.result(allowedAddresses(url.hostname, allow))
    if (Result.isFailure(checked)) return unreadable(checked.failure.message)
  }
  const headers = {
    ...(apiKey && { authorization: `Bearer ${apiKey}` }),
    "x-retain-images": "alt",
    "x-retain-links": links ? "all" : "text",
  }
  // The Reader gives a page 30 s, and must have the time to say that it did not load.
  return yield* ask({ headers, body: { url: url.href }, seconds: seconds + 30, read: (answer) => read(answer, url) })
})
