import { existsSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { root } from "../support/machine.ts"
import { PAGES, proseOf } from "./blocks.ts"

const SOURCE_PATH =
  /(?<=[` ])(?:core|providers|runtimes|tasks|bench|test|docs|deploy|scripts|examples)\/[\w./-]*(?=[` ])/g

/** In a block of code a path may be the reader's own, so only the prose counts. */
const pathsIn = (page) =>
  proseOf(join(root, page))
    .match(/`[^`\n]+`/g)
    ?.filter((code) => !code.includes("vitest"))
    .flatMap((code) => code.match(SOURCE_PATH) ?? []) ?? []

it("names only files and folders of the source that exist", () => {
  const named = [...PAGES, "CONTRIBUTING.md"].flatMap((page) => pathsIn(page).map((path) => [page, path]))
  expect(named).toContainEqual(["docs/architecture.md", "core/episode/agent-loop.ts"])
  expect(named.filter(([, path]) => !existsSync(join(root, path)))).toEqual([])
})
