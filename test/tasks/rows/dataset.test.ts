/** Patterns, `rowFormat`, and what a stored run depends on. */
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { digestsOf } from "../../../runtimes/run/digests.ts"
import { asLines, asTable, loadRows, ROWS } from "../../support/rows.ts"

const one = (id) => asLines([{ id, question: "q", answer: "a" }])

describe("a pattern", () => {
  const names = ["d/b.jsonl", "d/a.jsonl", "d/B+.jsonl", "d/.hidden.jsonl", "d/e.jsonl/c.jsonl", "d/a.jsonl.bak"]
  const files = Object.fromEntries(names.map((name) => [name, one(name)]))

  it.for([
    ["d/*.jsonl", ["d/B+.jsonl", "d/a.jsonl", "d/b.jsonl"]],
    ["d/B+*", ["d/B+.jsonl"]],
    ["*/*/c.jsonl", ["d/e.jsonl/c.jsonl"]],
    ["d/**/*.jsonl", ["d/B+.jsonl", "d/a.jsonl", "d/b.jsonl", "d/e.jsonl/c.jsonl"]],
  ])("%s gives its files in order, and hides them from sandboxes", async ([dataset, expected]) => {
    const { rows, tasks, folder } = await loadRows(files, { dataset })
    expect(rows.map(({ id }) => id)).toEqual(expected)
    expect(tasks[0].origin.hidden).toEqual(expect.arrayContaining(expected.map((name) => join(folder, name))))
  })

  it("warns when it takes in the held-out rows", async () => {
    expect((await loadRows(files, { dataset: "d/*.jsonl", heldOut: "d/b.jsonl" })).notices).toEqual([
      "Warning: d/b.jsonl is read twice, as d/*.jsonl and as d/b.jsonl.",
    ])
  })

  it.for([
    ["d/*.csv", "d/*.csv: no file matches."],
    ["d", "d: this is a folder. Name its files"],
    ["d/gone.csv", "d/gone.csv: no such file."],
    ["s3://bucket/r.csv", "of addresses, only hf://datasets/… is read."],
  ])("%s is refused", async ([dataset, message]) => {
    await expect(loadRows(files, { dataset })).rejects.toThrow(message)
  })
})

describe("a rowFormat", () => {
  it("holds out the same rows wherever the files that it names are kept", async () => {
    const rows = Array.from({ length: 40 }, (_, id) => ({ id, question: "q", answer: "a" }))
    const rowFormat = (file) => (row) => [{ ...row, database: `${file.path}.sqlite` }]
    const splits = async () => {
      const { tasks } = await loadRows({ "r.jsonl": asLines(rows) }, { rowFormat, heldOut: 0.5 })
      return [...tasks].map(({ split }) => split)
    }
    const here = await splits()
    expect(here).toContain("heldOut")
    expect(await splits()).toEqual(here)
  })

  const sparing = () => (row) => (row.id === "007" ? [row, row] : [])

  it("has the rows that it leaves out counted, over all files of an entry", async () => {
    const files = { "a.jsonl": asLines(ROWS), "b.csv": asTable(ROWS) }
    const { rows, notices } = await loadRows(files, { dataset: "*", rowFormat: sparing })
    expect(rows).toEqual(Array(4).fill(ROWS[0]))
    expect(notices).toEqual(["*: the rowFormat leaves out 4 of 6 rows, the first at a.jsonl:2."])
  })

  it("has them counted in the task file too", async () => {
    const { notices } = await loadRows({}, { dataset: ROWS, rowFormat: sparing })
    expect(notices).toEqual(["task: the rowFormat leaves out 2 of 3 rows, the first at dataset[1]."])
  })

  it("of the research recipe tells of GAIA's attachments and HLE's pictures", async () => {
    const asked = { Question: "Who?", "Final answer": "Ada", file_name: "" }
    const rows = [asked, { ...asked, file_name: "a.xlsx" }, { question: "What?", answer: "b", image: "data:," }]
    const task = { rowFormat: "research", instruction: "{{question}}", evaluators: [() => true] }
    const { tasks, notices } = await loadRows({ "r.jsonl": asLines(rows) }, task)
    expect(tasks).toHaveLength(1)
    expect(notices).toEqual(["r.jsonl: the rowFormat leaves out 2 of 3 rows, the first at r.jsonl:2."])
  })

  it("finds columns in any letter case, and joins a file that is then hidden", async () => {
    const rowFormat = async ({ rowsBeside }) => {
      const answers = new Map(await Array.fromAsync(rowsBeside("answers.csv"), ({ id, answer }) => [id, answer]))
      return ({ id, question }) => [{ id, question, answer: answers.get(id) }]
    }
    const files = { "r.csv": "Title\nID;Question\n007;Who?", "answers.csv": "id,answer\n7,No one\n007,Bond" }
    const { rows, tasks, folder } = await loadRows(files, { rowFormat })
    expect(rows).toEqual([{ id: "007", question: "Who?", answer: "Bond" }])
    expect(tasks[0].origin.hidden).toContain(join(folder, "answers.csv"))
  })

  it.for([
    [() => () => [], "dataset: its rows give no task."],
    [() => (row) => row, "r.jsonl:1: a rowFormat must give a list of rows for each row."],
    [() => [], "r.jsonl: a rowFormat must give a function that takes a row."],
    ["math", "r.jsonl:4: it has no `problem`, `question` or `prompt`."],
    ["maths", 'there is no rowFormat "maths". Did you mean "math"?'],
  ])("that fails is named: $1", async ([rowFormat, message]) => {
    const task = { rowFormat, instruction: "Go.", evaluators: [() => true] }
    await expect(loadRows({ "r.jsonl": `${asLines(ROWS)}{}` }, task)).rejects.toThrow(message)
  })
})

it("gives JSON Lines the ids, the split and the digests that stored runs have", async () => {
  const odd = [
    '{"answer":5.0,"question":"\\ud800 \\u00e9\u2028","id":12345678901234567890,"2":-0,"Answer":1e21}',
    '  {"id":1,"question":{"b":[1.10,null],"a":{}},"answer":"x","answer":true,"__proto__":{"a":1}}\t',
  ]
  const plain = Array.from({ length: 16 }, (_, id) => ({ id, question: `Twice ${id}?`, answer: 2 * id }))
  const text = `\ufeff${odd.join("\r\n\r\n")}\r${asLines([...plain, ...ROWS, plain[3]])}`
  const loaded = await loadRows({ "r.jsonl": text }, { name: "stored", heldOut: 0.25 })
  // As the release that read only JSON Lines gave them.
  expect(loaded.tasks.filter(({ split }) => split === "heldOut").map(({ id }) => id)).toEqual([
    "stored/5",
    "stored/11",
    "stored/13",
    "stored/16",
    "stored/19",
    "stored/21",
  ])
  expect(digestsOf(loaded)).toMatchObject({
    rows: "0b07858ee6a547f5443a741e10b5189a047c3f068a1d2535718294e8b6b0d049",
    task: "2123388b5f4f00e3e37ec04132f03ec53e19b1923b1ca58aaadb89dcaf269efa",
  })
})
