/** The page's files. A checkout bundles them when asked, so that they are never stale; a package has them ready. */

import { readdir, readFile } from "node:fs/promises"
import { extname } from "node:path"
import * as Effect from "effect/Effect"
import type { PageFiles } from "../../core/http/dashboard/app.ts"

const TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
}

async function contents(): Promise<Array<readonly [name: string, body: Uint8Array]>> {
  if (import.meta.url.endsWith(".ts")) return (await import("./bundle.ts")).bundlePage()
  const folder = new URL("page/", import.meta.url)
  return Promise.all((await readdir(folder)).map(async (name) => [name, await readFile(new URL(name, folder))]))
}

/** By name, such as `index.html`. */
export const pageFiles: Effect.Effect<PageFiles> = Effect.map(
  Effect.promise(contents),
  (files) =>
    new Map(files.map(([name, body]) => [name, { type: TYPES[extname(name)] ?? "application/octet-stream", body }])),
)
