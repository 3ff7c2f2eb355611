import { existsSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"
import { root } from "../support/machine.ts"
import { PAGES, proseOf } from "./blocks.ts"

/** As GitHub names them. */
const anchorsOf = (file) =>
  [...proseOf(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  )

it("links only to files and headings that exist", () => {
  const broken = [...PAGES, "CONTRIBUTING.md"].flatMap((page) =>
    [
      ...proseOf(join(root, page))
        .replaceAll(/`[^`\n]*`/g, "")
        .matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g),
    ]
      .filter(([, path, anchor]) => {
        const file = path ? join(root, dirname(page), path) : join(root, page)
        return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor))
      })
      .map(([link]) => `${page}: ${link}`),
  )
  expect(broken).toEqual([])
})
