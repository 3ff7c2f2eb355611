import { rmSync } from "node:fs"
import { join } from "node:path"
import { gzipSync } from "node:zlib"
import * as fc from "fast-check"
import { expect, it } from "vitest"
import { sandboxFor } from "../../../../core/environment/needs.ts"
import { buildIndex } from "../../../../tasks/tools/search/bm25.ts"
import { termsOf } from "../../../../tasks/tools/search/terms.ts"
import { folderWith } from "../../../support/machine.ts"
import { toolbox } from "../../../support/services/toolbox.ts"

const LINES = [
  { id: "0", contents: '"Owl"\nOwls hunt mice at night.' },
  { title: "Mouse", text: "A mouse eats grain." },
  { text: "猫头鹰在夜里捕食。" },
].map((line) => JSON.stringify(line))

async function open(contents) {
  const folder = folderWith({ corpus: contents })
  const servers = { search: { builtin: "search_retrieval", corpus: "corpus" } }
  return { folder, episode: await toolbox(servers, { folder }) }
}

it.for([
  ["plain", LINES.join("\n")],
  ["with a mark, CRLF and blank lines", `\ufeff${LINES.join("\r\n\r\n")}\r\n`],
  ["gzipped in parts", Buffer.concat(LINES.map((line) => gzipSync(`${line}\n`)))],
])("searches a corpus that is %s, and reads it once", async ([, contents]) => {
  const { folder, episode } = await open(contents)
  expect((await (await episode()).act("<search>Who is hunting? The owl's a mouse</search>")).observation).toBe(
    '\n\n<information>Doc 1(Title: "Owl") Owls hunt mice at night.\nDoc 2(Title: Mouse) A mouse eats grain.</information>\n\n',
  )
  rmSync(join(folder, "corpus"))
  const { call } = await episode()
  expect(await call("search_retrieval", { query: "猫头鹰" })).toEqual({ text: "Doc 1(Title: ) 猫头鹰在夜里捕食。" })
  for (const query of ["", "the", "zebra"])
    expect(await call("search_retrieval", { query })).toEqual({ text: "No passage matches." })
})

it.for([
  [/corpus:3: not JSON/, `${LINES[0]}\n\n{"contents": `],
  [/corpus:2: a line needs "contents"/, `${LINES[0]}\n{"contents": 5}`],
  [/corpus:1: a line needs "contents"/, "null"],
  [/corpus:2: .*utf-8/i, Buffer.from(`${LINES[0]}\n{"contents": "\xe9"}`, "latin1")],
  [/corpus:\d: unexpected end of file/, gzipSync(LINES.join("\n")).subarray(0, -12)],
  [/corpus:1: the line is over 16 MiB/, gzipSync(Buffer.alloc(17 * 2 ** 20, "x"))],
  [/corpus holds no passages/, ""],
])("faults with %s", async ([message, contents]) => {
  const { episode } = await open(contents)
  await expect(episode()).rejects.toMatchObject({ _tag: "Fault", message: expect.stringMatching(message) })
})

it("refuses a missing corpus, or two sources, before any work", async () => {
  const load = (options) => toolbox({ search: { builtin: "search_retrieval", corpus: "lost", ...options } })
  await expect(load()).rejects.toThrow("mcpServers.search.corpus: there is no file lost.")
  await expect(load({ url: "http://127.0.0.1:1" })).rejects.toThrow("either `url` or `corpus`")
})

it("hides the corpus and the cache from sandboxes", async () => {
  const folder = folderWith({ corpus: LINES[0], "cache/entry": "" })
  const servers = {
    search: { builtin: "search_retrieval", corpus: "corpus" },
    read: { builtin: "read_page", cacheFolder: "cache" },
  }
  const { lease } = await (await toolbox(servers, { folder }))()
  const { hidden } = sandboxFor(lease.task, lease.spec)
  expect(hidden).toEqual(expect.arrayContaining([join(folder, "corpus"), join(folder, "cache")]))
})

it("ranks as the formula does", async () => {
  const words = fc.array(
    fc.nat(400).map((number) => `w${Math.floor(number ** 2 / 400)}`),
    { maxLength: 60, size: "max" },
  )
  // Enough to fill several blocks of text and batches of terms.
  const passages = await fc.sample(words, { seed: 1, numRuns: 5000 })
  const folder = folderWith({ corpus: passages.map((each) => JSON.stringify({ contents: each.join(" ") })).join("\n") })
  const search = await buildIndex(join(folder, "corpus"), new AbortController().signal)
  const mean = passages.flat().length / passages.length
  const [k1, b] = [1.2, 0.75]

  for (const query of (await fc.sample(words, { seed: 2, numRuns: 25 })).map((each) => each.slice(0, 5))) {
    const holders = query.map((word) => passages.filter((passage) => passage.includes(word)).length)
    const scoreOf = (passage) =>
      query.reduce((sum, word, at) => {
        const count = passage.filter((each) => each === word).length
        const rarity = Math.log(1 + (passages.length - holders[at] + 0.5) / (holders[at] + 0.5))
        return sum + (rarity * count) / (count + k1 * (1 - b + (b * passage.length) / mean))
      }, 0)
    const expected = passages
      .map((passage) => ({ passage: passage.join(" "), score: scoreOf(passage) }))
      .filter(({ score }) => score > 0)
      .sort((one, other) => other.score - one.score)
      .slice(0, 20)
    expect(search(query.join(" "), { topk: 20, k1, b })).toEqual(
      expected.map(({ passage, score }) => ({ passage, score: expect.closeTo(score, 9) })),
    )
  }
})

it("finds words by their stems, whatever their case or form", () => {
  expect(termsOf("The King’s RUNNING ﬁshes, e\u0301te\u0301 42")).toEqual(["king", "run", "fish", "été", "42"])
})
