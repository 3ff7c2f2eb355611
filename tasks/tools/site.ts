/** A tool's `site`: a folder that stands for the whole web. Nothing outside it can be read through it. */
import { statSync } from "node:fs"
import { readFile, realpath, stat } from "node:fs/promises"
import { join, resolve, sep } from "node:path"
import { getMimeType } from "hono/utils/mime"
import * as z from "zod"
import type { Problem } from "../../core/problems.ts"

/** `.test` is reserved, and never a real site's. */
export const SITE = new URL("http://site.test/")

export const ONLY_SITE = `Only ${SITE} can be reached.`

const MOST_BYTES = 16 * 2 ** 20

/** A row may fill it with `null`, for the real web. */
export const siteFields = { site: z.string().min(1).nullish() }

interface WithSite {
  readonly site?: string | null | undefined
}

export const siteFiles = ({ site }: WithSite): Array<string> => (site ? [site] : [])

export function problemsWithSite({ site }: WithSite, folder: string): Array<Problem> {
  if (!site) return []
  const root = resolve(folder, site)
  const refuse = (message: string) => [{ path: ["site"], message }]
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory()) return refuse(`there is no folder ${site}.`)
  const holdsTask = join(resolve(folder), sep).startsWith(join(root, sep))
  return holdsTask ? refuse("holds the task itself, whose answers the agent could then read.") : []
}

interface SiteReply {
  readonly status: number
  readonly headers: Readonly<Record<string, string>>
  readonly bytes: Buffer
}

const bare = (status: number, headers = {}): SiteReply => ({
  status,
  headers: { "content-type": "text/plain", ...headers },
  bytes: Buffer.from(status === 404 ? "There is no such page." : ""),
})

/** As a web server would answer. Names that begin with a dot, and links that lead out of the folder, are not there. */
export async function fromSite(folder: string, pathname: string): Promise<SiteReply> {
  try {
    const name = decodeURIComponent(pathname.endsWith("/") ? `${pathname}index.html` : pathname)
    if (/(^|[/\\])\./.test(name)) return bare(404)
    const [root, path] = await Promise.all([realpath(folder), realpath(join(folder, name))])
    if (!path.startsWith(join(root, sep))) return bare(404)
    const found = await stat(path)
    if (found.isDirectory()) return bare(301, { location: `${SITE.origin}${pathname}/` })
    if (!found.isFile() || found.size > MOST_BYTES) return bare(404)
    const type = getMimeType(name)
    return { status: 200, headers: type ? { "content-type": type } : {}, bytes: await readFile(path) }
  } catch {
    return bare(404)
  }
}
