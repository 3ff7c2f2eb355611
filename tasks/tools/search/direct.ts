/** Fetches a page from this machine. Each hop connects to an address that was checked, and never to a name. */
import { isIP } from "node:net"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { loadUndici } from "../../../providers/host/undici.ts"
import { type Allow, allowedAddresses, NoAddress } from "../addresses.ts"
import { exchange, type Reply } from "../services/exchange.ts"
import { fromSite, ONLY_SITE, SITE } from "../site.ts"
import type { Found } from "./cache.ts"
import { pageText, pageUrl, unreadable } from "./page.ts"

interface DirectOptions {
  readonly allow: Allow
  readonly bytes: number
  readonly seconds: number
  readonly links: boolean
  /** An absolute path. */
  readonly site?: string | null | undefined
}

const REDIRECTS = 10

const HEADERS = {
  "user-agent": "Mozilla/5.0 (compatible; Tiltyard)",
  accept: "text/html,application/xhtml+xml,text/plain;q=0.9,*/*;q=0.5",
  "accept-encoding": "gzip",
}

const getFrom = Effect.fnUntraced(function* (address: string, url: URL, most: number) {
  const undici = yield* loadUndici
  const origin = `${url.protocol}//${isIP(address) === 6 ? `[${address}]` : address}${url.port && `:${url.port}`}`
  const client = yield* Effect.acquireRelease(
    Effect.sync(() => new undici.Client(origin, { allowH2: false })),
    (client) => Effect.promise(() => client.destroy()),
  )
  // undici takes the name that the certificate must bear from `host`.
  const headers = { ...HEADERS, host: url.host }
  return yield* exchange(client, { method: "GET", path: url.pathname + url.search, headers }, most)
}, Effect.scoped)

const getFromSite = Effect.fnUntraced(function* (folder: string, url: URL, most: number) {
  if (url.host !== SITE.host) return yield* new NoAddress({ message: ONLY_SITE, refused: true })
  const { status, headers, bytes } = yield* Effect.promise(() => fromSite(folder, url.pathname))
  const header = (name: string) => headers[name]
  return { status, header, bytes: bytes.subarray(0, most), isCut: bytes.length > most } satisfies Reply
})

const get = Effect.fnUntraced(function* (url: URL, { allow, bytes, site }: DirectOptions) {
  if (site) return yield* getFromSite(site, url, bytes)
  const [first, ...others] = yield* allowedAddresses(url.hostname, allow)
  let outcome = yield* Effect.result(getFrom(first, url, bytes))
  for (const address of others)
    if (Result.isFailure(outcome) && outcome.failure.unsent)
      outcome = yield* Effect.result(getFrom(address, url, bytes))
  return yield* Effect.fromResult(outcome)
})

/** By a byte-order mark, the header, or a `<meta>` near the start. */
function decode(bytes: Buffer, type: string): string {
  const start = bytes.toString("latin1", 0, 2048)
  const marked = { "\xef\xbb": "utf-8", "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[start.slice(0, 2)]
  const named = /charset=["']?([\w-]+)/i.exec(type) ?? /<meta[^>]{1,200}charset=["']?([\w-]+)/i.exec(start)
  try {
    return new TextDecoder(marked ?? named?.[1]).decode(bytes)
  } catch {
    return new TextDecoder().decode(bytes)
  }
}

const textOf = Effect.fnUntraced(function* (url: URL, { header, bytes, isCut }: Reply, links: boolean) {
  const type = header("content-type") ?? ""
  const kind = type.split(";")[0]?.trim().toLowerCase() ?? ""
  const isText = kind === "" ? !bytes.includes(0) : /^text\/|[/+](json|xml|javascript|yaml)$/.test(kind)
  if (!isText) return unreadable(`It is ${kind.slice(0, 100) || "binary"}, not text.`)
  const source = decode(bytes, type)
  const isHtml = kind === "" ? source.trimStart().startsWith("<") : kind.includes("html")
  const { readable } = yield* Effect.promise(() => import("./html.ts"))
  const { title, text } = isHtml ? readable(source, links ? url.href : undefined) : { title: "", text: source }
  return pageText(title, url.href, isCut ? `${text}\n[The rest was not fetched.]` : text)
})

/** The model chose the page, so whatever is wrong with it is a result. */
export const readDirectly = (first: URL, options: DirectOptions): Effect.Effect<Found> =>
  Effect.gen(function* () {
    let url = first
    for (let hops = 0; hops <= REDIRECTS; hops++) {
      const reply = yield* get(url, options)
      if (reply.status < 300) return yield* textOf(url, reply, options.links)
      const location = reply.status < 400 && reply.header("location")
      if (!location) return unreadable(`The site answered ${reply.status}.`)
      // A header's bytes come as Latin-1.
      const next = pageUrl(Buffer.from(location, "latin1").toString(), url)
      if (!next) return unreadable("It redirects to something other than an http or https URL.")
      url = next
    }
    return unreadable("It redirects too many times.")
  }).pipe(
    Effect.catch(({ message }) => Effect.succeed(unreadable(message))),
    Effect.timeoutOrElse({
      duration: options.seconds * 1000,
      orElse: () => Effect.succeed(unreadable(`It did not load in ${options.seconds} s.`)),
    }),
  )
