import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { BENCHMARKS } from "../../bench/benchmarks.ts"
import { PAGE, table, withSection } from "../../bench/report.ts"
import { start } from "../support/cli.ts"
import { root } from "../support/machine.ts"

const bench = (...words) => start([process.execPath, join(root, "bench/index.ts"), ...words]).done

it("replaces what stands between one section's markers, and nothing else", () => {
  const page = (text) => `Intro\n<!-- rows-2 -->\nkept\n<!-- /rows-2 -->\n<!-- rows -->${text}<!-- /rows -->\nEnd\n`
  const written = withSection(page("\nold\n"), "rows", table(["Cost", 2], [["$& $1", 3]]))
  expect(written).toBe(page("\n\n| Cost | 2 |\n|---|---|\n| $& $1 | 3 |\n\n"))
})

it.for(["", "<!-- rows -->", "<!-- /rows -->", "<!-- /rows -->\n<!-- rows -->"])(
  "names the markers that %j lacks",
  (page) => {
    expect(() => withSection(page, "rows", "new")).toThrow("<!-- rows -->, and after it a line <!-- /rows -->")
  },
)

it("has a script for each benchmark, and on the page just the sections that they write", () => {
  const page = readFileSync(PAGE, "utf8")
  const onPage = [...page.matchAll(/^<!-- ([\w-]+) -->$.*?^<!-- \/\1 -->$/gms)].map(([, section]) => section)
  expect(onPage.sort()).toEqual(
    Object.values(BENCHMARKS)
      .flatMap(({ sections }) => sections)
      .sort(),
  )
  expect(Object.keys(BENCHMARKS).filter((name) => !existsSync(join(root, `bench/${name}.ts`)))).toEqual([])
})

it("refuses an unknown benchmark, and lists those that there are", async () => {
  const { code, stderr } = await bench("schedular")
  expect(code).toBe(2)
  expect(stderr).toMatch(/no benchmark "schedular".*scheduler +25 min/s)
})

it("leaves the page alone after a run of another size", async () => {
  const before = readFileSync(PAGE, "utf8")
  const { code, stdout } = await bench("rows", "100", "jsonl")
  expect(code).toBe(0)
  expect(stdout).toContain("| jsonl | 100 | 1000 |")
  expect(readFileSync(PAGE, "utf8")).toBe(before)
})
