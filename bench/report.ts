/** Puts what a benchmark measured into docs/performance.md, between `<!-- SECTION -->` and `<!-- /SECTION -->`. */
import { readFileSync, writeFileSync } from "node:fs"
import { availableParallelism, cpus } from "node:os"
import { join } from "node:path"

type Cells = ReadonlyArray<string | number>

const DOCS = join(import.meta.dirname, "../docs")
export const PAGE = join(DOCS, "performance.md")

export function table(titles: Cells, rows: ReadonlyArray<Cells>): string {
  const line = (cells: Cells) => `| ${cells.join(" | ")} |`
  return [line(titles), `|${"---|".repeat(titles.length)}`, ...rows.map(line)].join("\n")
}

export function withSection(page: string, section: string, text: string): string {
  const [opening, closing] = [`<!-- ${section} -->`, `<!-- /${section} -->`]
  const from = page.indexOf(opening)
  const to = page.indexOf(closing, from)
  if (from < 0 || to < 0) throw new Error(`${PAGE} needs a line ${opening}, and after it a line ${closing}.`)
  return `${page.slice(0, from)}${opening}\n\n${text}\n\n${page.slice(to)}`
}

function machine(): string {
  const { bun, deno, node } = process.versions
  const runtime = bun ? `Bun ${bun}` : deno ? `Deno ${deno}` : `Node ${node}`
  const cores = availableParallelism()
  return `Measured on ${cores} ${cores === 1 ? "core" : "cores"} of ${cpus()[0]?.model.trim()}, with ${runtime}.`
}

/** For a run of another size than the page describes, or of a part. */
export const print = (...blocks: Array<string>): void => console.log(`\n${blocks.join("\n\n")}\n`)

/** Prints first, so that a fault in the page loses no measurement. */
export function publish(section: string, ...blocks: Array<string>): void {
  print(...blocks)
  writeFileSync(PAGE, withSection(readFileSync(PAGE, "utf8"), section, [...blocks, machine()].join("\n\n")))
}

export function publishPlot(name: string, svg: string): void {
  writeFileSync(join(DOCS, `${name}.svg`), svg)
}
