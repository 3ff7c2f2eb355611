/** Puts what a benchmark measured into docs/performance.md, between `<!-- SECTION -->` and `<!-- /SECTION -->`. */
import { readFileSync, writeFileSync } from "node:fs"
import { availableParallelism, cpus } from "node:os"
import { join } from "node:path"
import type { Score } from "../core/run/summary.ts"

export type Cells = ReadonlyArray<string | number>

const DOCS = join(import.meta.dirname, "../docs")
export const PAGE = join(DOCS, "performance.md")

export function table(titles: Cells, rows: ReadonlyArray<Cells>): string {
  const line = (cells: Cells) => `| ${cells.join(" | ")} |`
  return [line(titles), `|${"---|".repeat(titles.length)}`, ...rows.map(line)].join("\n")
}

export const withInterval = ({ mean, low, high }: Score, digits: number): string =>
  `${mean.toFixed(digits)} (${low.toFixed(digits)} to ${high.toFixed(digits)})`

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

export const print = (...blocks: Array<string>): void => console.log(`\n${blocks.join("\n\n")}\n`)

/** Prints first, so that a fault in the page loses no measurement. */
export function publish(section: string, ...blocks: Array<string>): void {
  print(...blocks)
  writeFileSync(PAGE, withSection(readFileSync(PAGE, "utf8"), section, [...blocks, machine()].join("\n\n")))
}

/** For a benchmark that is not always run whole: `isWhole` says whether this run is the one that the page describes. */
export function report(isWhole: boolean, section: string, ...blocks: Array<string>): void {
  if (isWhole) publish(section, ...blocks)
  else print(...blocks)
}

/** For what this machine cannot measure. */
export function keep(what: string, reason: string): void {
  console.error(`docs/performance.md keeps its old figures for ${what}: ${reason}.`)
}

export function publishPlot(name: string, svg: string): void {
  writeFileSync(join(DOCS, `${name}.svg`), svg)
}
