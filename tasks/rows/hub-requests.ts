/** Requests to the Hugging Face hub. HF_TOKEN goes to the hub alone, not to the stores that it redirects to. */
import { createHash } from "node:crypto"
import { renameSync, rmSync } from "node:fs"
import { open } from "node:fs/promises"
import { basename, dirname, join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { BadInput, describe } from "../../core/errors.ts"
import type { ProgressEvent } from "../../core/progress.ts"
import { makeFolder } from "../../providers/host/folders.ts"
import { cacheFolder } from "../../providers/host/installs.ts"
import { refusal } from "./limits.ts"

const TRIES = 3
const MOST_REDIRECTS = 10
const MOST_PAGES = 1000
const SILENT_SECONDS = 60

const CAUSES: Readonly<Record<string, string>> = {
  RepoNotFound: "the hub has no such dataset. A private one needs HF_TOKEN",
  GatedRepo: "the dataset is gated. Accept its terms on the hub, and set HF_TOKEN",
  RevisionNotFound: "the dataset has no such revision",
  EntryNotFound: "the dataset has no such file",
  401: "the hub has no such dataset, or it needs a valid HF_TOKEN",
  403: "the hub refuses it. Check HF_TOKEN and HF_ENDPOINT",
  404: "the hub has no such file",
}

/** An answer that asking again would not change. */
export class HubRefusal extends BadInput {
  status = 0
}

export const hubEndpoint = (): string => (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "")

/** The file appears whole or not at all. */
export async function writeWhole(path: string, write: (partial: string) => Promise<void>): Promise<void> {
  const partial = join(cacheFolder(), "datasets", `${crypto.randomUUID()}.partial`)
  makeFolder(dirname(partial))
  try {
    await write(partial)
    makeFolder(dirname(path))
    renameSync(partial, path)
  } finally {
    rmSync(partial, { force: true })
  }
}

/** `told` holds what the hub said, also on the way to a store. `alive` puts off the time limit. */
type Take<A> = (response: Response, told: Headers, alive: () => void) => Promise<A>

async function request<A>(address: string, name: string, take: Take<A>): Promise<A> {
  for (let tried = 1; ; tried++) {
    const silence = new AbortController()
    const timer = setTimeout(() => silence.abort(new Error(`silent for ${SILENT_SECONDS} s`)), SILENT_SECONDS * 1000)
    try {
      const { response, told } = await follow(new URL(address), silence.signal)
      if (response.ok) return await take(response, told, () => timer.refresh())
      await response.body?.cancel()
      const { status, headers } = response
      if (status >= 500 || status === 429) throw new Error(`HTTP ${status}`)
      const why = CAUSES[headers.get("x-error-code") ?? ""] ?? CAUSES[status] ?? "the hub refuses it"
      throw Object.assign(new HubRefusal({ message: `${name}: ${why} (HTTP ${status}).` }), { status })
    } catch (error) {
      if (error instanceof BadInput) throw error
      const cause = describe(error).replaceAll(process.env.HF_TOKEN?.trim() || "\0", "[secret]")
      if (tried === TRIES) throw refusal(name, `it is not in the cache, and the hub did not give it: ${cause}`)
    } finally {
      clearTimeout(timer)
    }
    await sleep(250 * 4 ** (tried - 1))
  }
}

async function follow(first: URL, signal: AbortSignal) {
  const token = process.env.HF_TOKEN?.trim()
  const told = new Headers()
  for (let url = first, hops = 0; hops <= MOST_REDIRECTS; hops++) {
    const isHub = url.origin === new URL(hubEndpoint()).origin
    const headers = { "accept-encoding": "identity", ...(isHub && token && { authorization: `Bearer ${token}` }) }
    const response = await fetch(url, { headers, signal, redirect: "manual" })
    if (isHub) for (const [key, value] of response.headers) told.set(key, value)
    const location = response.headers.get("location")
    if (!location || response.status < 300 || response.status >= 400) return { response, told }
    await response.body?.cancel()
    url = new URL(location, url)
  }
  throw new Error("too many redirects")
}

export async function listPages(first: string, name: string): Promise<Array<unknown>> {
  const pages: Array<unknown> = []
  for (let url: string | undefined = first; url; ) {
    if (pages.length === MOST_PAGES) throw refusal(name, `the hub lists more than ${MOST_PAGES} pages of files here`)
    url = await request(url, name, async (response): Promise<string | undefined> => {
      pages.push(await response.json())
      const next = /<([^<>]+)>;\s*rel="next"/.exec(response.headers.get("link") ?? "")?.[1]
      // Only its query, as a mirror passes on links to the hub that it copies.
      return next && new URL(new URL(next, first).search, first).href
    })
  }
  return pages
}

/** Gives the commit that the file is from. */
export const download = (url: string, path: string, name: string, progress: (event: ProgressEvent) => void) =>
  request(url, name, async ({ body, headers }, told, alive) => {
    const total = Number(told.get("x-linked-size") ?? headers.get("content-length"))
    const megabytes = (bytes: number) => Math.floor(bytes / 1e6)
    const hash = createHash("sha256")
    const file = await open(path, "w")
    let bytes = 0
    try {
      for await (const piece of body ?? []) {
        alive()
        hash.update(piece)
        await file.writeFile(piece)
        if (bytes === 0 || megabytes(bytes + piece.length) > megabytes(bytes)) {
          const of = total ? ` of ${megabytes(total)}` : ""
          progress({ type: "detail", text: `${basename(name)}: ${megabytes(bytes + piece.length)}${of} MB` })
        }
        bytes += piece.length
      }
    } finally {
      await file.close()
      progress({ type: "detail", text: "" })
    }
    // A large file's tag is its SHA-256.
    const promised = /\b[0-9a-f]{64}\b/.exec(told.get("x-linked-etag") ?? "")?.[0]
    if (bytes < total || (promised && promised !== hash.digest("hex"))) throw new Error("it arrived damaged")
    return /^[0-9a-f]{40}$/.exec(told.get("x-repo-commit") ?? "")?.[0]
  })
