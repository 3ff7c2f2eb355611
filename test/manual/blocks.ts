/** The manual's pages, and the blocks of code in each. */
import { globSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "../support/machine.ts"

export const PAGES = ["README.md", ...globSync("docs/**/*.md", { cwd: root }).sort()]

/** A page without its blocks. */
export const proseOf = (file) => readFileSync(file, "utf8").replaceAll(/^ *(`{3,}).*?^ *\1$/gms, "")

/** A block has a `file` if the sentence before it ends in "as `name`:". */
export function blocksOf(page) {
  const text = readFileSync(join(root, page), "utf8")
  return [...text.matchAll(/^( *)(`{3,})(\w*)\n(.*?)^\1\2$/gms)].map(({ 1: indent, 3: language, 4: code, index }) => ({
    language: language || "text",
    code: code.replaceAll(new RegExp(`^${indent}`, "gm"), ""),
    where: `${page}:${text.slice(0, index).split("\n").length}`,
    file: /\sas\s`([^`\s]+\.\w+)`:\s*$/.exec(text.slice(0, index))?.[1],
  }))
}
