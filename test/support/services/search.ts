/** Stand-ins for the search services. A query's first word picks the results. */
import { standIn } from "./stand-in.ts"

export const KEY = "key-for-the-stand-in"

const PASSAGES = [
  '"Owl"\nOwls hunt at night.\nThey fly silently. ',
  "Only a title",
  "",
  "Süß 🦉\n<b>bold</b>",
  "Fifth\n5",
]

/** After `retrieval_server.py` of Search-R1. */
export async function retriever() {
  const service = await standIn(({ path, body }) => {
    if (path !== "/retrieve") return [404, { detail: "Not Found" }]
    if (!Array.isArray(body.queries)) return [422, { detail: [{ type: "missing", loc: ["body", "queries"] }] }]
    // Its tokenizer cannot take half of a surrogate pair.
    if (!body.queries.every((query) => query.isWellFormed())) return [500, "Internal Server Error"]
    const result = body.queries.map((query) =>
      (query.startsWith("nothing") ? [] : PASSAGES).slice(0, body.topk || 3).map((contents, id) => {
        const document = { id: String(id), contents }
        return body.return_scores && !query.startsWith("bare") ? { document, score: 1 / (id + 1) } : document
      }),
    )
    return [200, { result }]
  })
  return { ...service, url: `${service.url}/retrieve` }
}

const page = (title, snippet) => ({ title, link: `https://example.org/${title?.trim()}`, snippet })

const PAGES = {
  nothing: [],
  blank: [page("A", " "), page("B")],
  many: Array.from({ length: 14 }, (_, index) => page(`P${index}`, `Snippet ${index % 12}`)),
  long: [page("A", "🦉".repeat(1001)), page("B", "🦉".repeat(1001)), page("C", "x".repeat(1000))],
  odd: [page(" A ", " same\n"), page("B", "same"), page("C", ""), { snippet: "no title or link" }],
}

const pagesFor = (query) => PAGES[query.split(" ")[0]] ?? [page("Owls", `About ${query}.`), page("More", "Hoot.")]

/** Serper publishes no reference. Its errors are as its users have quoted them. */
export async function serper() {
  const refuse = (statusCode, message) => [statusCode, { message, statusCode }]
  const service = await standIn(({ headers, body }) => {
    if (headers["x-api-key"] !== KEY) return refuse(403, "Unauthorized.")
    if (!body.q.trim()) return refuse(400, "Missing query parameter")
    if (body.q.includes("site:")) return refuse(400, "Query pattern not allowed for free accounts.")
    const organic = pagesFor(body.q).map((found, index) => ({ ...found, position: index + 1 }))
    return [200, { searchParameters: { ...body, type: "search", engine: "google" }, organic, credits: 1 }]
  })
  return { ...service, url: `${service.url}/search` }
}

/** After Bright Data's pages on the SERP API and its errors. */
export async function brightData() {
  const service = await standIn(({ headers, body }) => {
    if (headers.authorization !== `Bearer ${KEY}`) return [401, "Invalid token"]
    if (body.zone !== "serp_api1") return [400, `zone "${body.zone}" not found`]
    const asked = new URL(body.url).searchParams
    if (asked.get("brd_json") !== "1" || body.format !== "raw") return [200, "<html></html>"]
    const organic = pagesFor(asked.get("q") ?? "").map(({ snippet, ...found }) => ({ ...found, description: snippet }))
    const general = { search_engine: "bing", query: asked.get("q") }
    return [200, { general, ...(organic.length > 0 && { organic }) }]
  })
  return { ...service, url: `${service.url}/request` }
}

/** After `api/crawler.ts` and `services/errors.ts` of Jina's Reader. It fetches nothing: the host's name picks the reply. */
export function jina() {
  const refuse = (status, name, message) => {
    const code = Math.floor(status / 100)
    return [code, { data: null, code, name, status, message, readableMessage: `${name}: ${message}` }]
  }
  const found = (data) => [200, { code: 200, status: 20000, data }]
  return standIn(({ headers, body: { url } }) => {
    if (headers.authorization === "Bearer spent-key") return refuse(40203, "InsufficientBalanceError", "No balance")
    if (headers.authorization && headers.authorization !== `Bearer ${KEY}`)
      return refuse(40102, "AuthenticationFailedError", "Invalid API key")
    const { hostname } = new URL(url)
    return (
      {
        "unknown.test": refuse(40001, "ParamValidationError", `Domain '${hostname}' could not be resolved`),
        "slow.test": refuse(42206, "AssertionFailureError", `Failed to goto ${url}: TimeoutError`),
        "barred.test": refuse(45102, "SecurityCompromiseError", "Anonymous access to domain blocked"),
        "loop.test": refuse(50304, "ServiceBadAttemptError", `Failed to access ${url}: Too many redirections.`),
        "crash.test": refuse(50302, "ServiceCrashedError", "Browser crashed, try again"),
        "gone.test": found({ title: "404", url, content: "Oops", warning: "Target URL returned error 404: Not Found" }),
        "empty.test": found({ title: "", url, content: "" }),
      }[hostname] ?? found({ title: "Owls", url, content: "Owls hunt at night." })
    )
  })
}
