import { join } from "node:path"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { stringify } from "yaml"
import { Progress } from "../../core/progress.ts"
import { loadTasks } from "../../tasks/load.ts"
import { folderWith, onPlatform } from "../support/machine.ts"

const load = (files, name = "t.yaml") => onPlatform(loadTasks(join(folderWith(files), name)))
const EVALUATORS = "evaluators:\n  - { type: answer, equals: done }\n"
const BASE = `instruction: Go.\n${EVALUATORS}`
const WITH_ROWS = `dataset: rows.jsonl\ninstruction: Move {{file}}.\n${EVALUATORS}`

describe("one task reads the same", () => {
  const task = {
    dataset: "rows.jsonl",
    heldOut: "held.jsonl",
    instruction: "Move {{file}}.",
    files: { "{{file}}": "x" },
    evaluators: [{ type: "answer", equals: "done" }],
  }
  const rows = {
    "rows.jsonl": '\ufeff{"file":"é.txt"}\r\n\r\n',
    "held.jsonl": Buffer.from('\ufeff{"file":"b"}', "utf16le"),
  }
  it.for([
    ["t.yaml", stringify(task)],
    ["t.json", JSON.stringify(task, null, "\t")],
    ["t.mts", `const task: object = ${JSON.stringify(task)}\nexport default task`],
  ])("from %s", async ([name, text]) => {
    const { tasks } = await load({ ...rows, [name]: text }, name)
    expect(tasks.map(({ id, split }) => [id, split])).toEqual([
      ["t/0", "train"],
      ["t/1", "heldOut"],
    ])
    expect(tasks[0].spec()).toMatchObject({
      instruction: [{ role: "user", content: "Move é.txt." }],
      files: { "é.txt": "x" },
    })
  })
})

it("keeps numbers as they were typed where they are text", async () => {
  const file = `${WITH_ROWS}files: { a: 007, b: 1.10, c: True }\nlimits: { seconds: 1.50 }`
  const [task] = (await load({ "t.yaml": file, "rows.jsonl": '{"file": 12345678901234567890}' })).tasks
  expect(task.spec()).toMatchObject({ files: { a: "007", b: "1.10", c: "True" }, limits: { seconds: 1.5 } })
  expect(task.spec().instruction[0].content).toBe("Move 12345678901234567890.")
})

it("keeps an inline row's numbers as they were typed", async () => {
  const [task] = (await load({ "t.yaml": `${BASE}dataset: [{ version: 1.10, code: 007, n: 3 }]\nheldOut: 0.50` })).tasks
  expect(task.row).toEqual({ version: "1.10", code: "007", n: 3 })
})

it("only warns of another client's keys", async () => {
  const notices = []
  const folder = folderWith({ "t.yaml": `${BASE}mcpServers:\n  s:\n    command: x\n    autoApprove: []` })
  await onPlatform(
    Effect.provideService(loadTasks(join(folder, "t.yaml")), Progress, (event) => notices.push(event.message)),
  )
  expect(notices).toEqual([`${folder}/t.yaml:7: ignoring "autoApprove" of server "s".`])
})

it.for([
  ["instruction: Go.\nevaluator: []", "", 't.yaml:2: unknown key "evaluator". Did you mean "evaluators"?'],
  [`${BASE}limits:\n  turn: 3`, "", 't.yaml:5: unknown key "turn". Did you mean "turns"?'],
  [`${BASE}  - type: command\n    runs: [x]`, "", 't.yaml:5: unknown key "runs". Did you mean "run"?'],
  [`${BASE}  - { type: command, run: test -f a }`, "", "t.yaml:4: evaluators[1].run: must be a list"],
  [`${BASE}  - { type: jury }`, "", "t.yaml:4: evaluators[1].type: "],
  [`${BASE}  - { type: answer, equals: " " }`, "", "t.yaml:4: evaluators[1].equals: is empty"],
  ["instruction: Go.\nevaluators: []", "", "t.yaml:2: evaluators: needs at least one"],
  [EVALUATORS, "", "t.yaml:1: instruction: is missing"],
  [`${BASE}limits: { turns: 0 }`, "", "t.yaml:4: limits.turns: "],
  [`${BASE}heldOut: 20`, "", "t.yaml:4: heldOut: "],
  [`${BASE}files: nowhere`, "", "t.yaml:4: files: there is no folder nowhere"],
  [`${BASE}files:\n  {{file}}: x`, "", "t.yaml:5: Text that starts with a {{placeholder}} needs quotes"],
  [`${BASE}name: a\nname: b`, "", "t.yaml:5: Map keys must be unique"],
  [`${BASE}sandbox: { memory: lots }`, "", 't.yaml:4: sandbox.memory: "lots" is not a size'],
  [`${BASE}sandbox: { image: gone.sif }`, "", "t.yaml:4: sandbox.image: there is no gone.sif"],
  [`${BASE}sandbox: { buildArgs: { A: b } }`, "", "t.yaml:4: sandbox.buildArgs: needs a dockerfile"],
  [`${BASE}sandbox: { withhold: [tests] }`, "", "t.yaml:4: sandbox.withhold[0]: must be an absolute path"],
  [`${BASE}hooks: { prepare: { function: "no.mjs#seed" } }`, "", "t.yaml:4: hooks.prepare.function: "],
  [`${BASE}mcpServers: { s: { command: x, url: "http://example.com/mcp" } }`, "", "where that command listens"],
  [`${BASE}mcpServers: { s: { command: x, callsPerSecond: 2 } }`, "", "is for a server that is `shared`"],
  [`${BASE}  - { type: command, run: [./rows.jsonl] }`, "{}", "t.yaml:4: ./rows.jsonl lies beside the task"],
  [`${BASE}mcpServers: { s: { url: "http://127.0.0.1/mcp" } }`, "", "`shared: true`"],
  [`${BASE}mcpServers: { s: { command: "\${UNSET_FOR_TEST}" } }`, "", "the variable UNSET_FOR_TEST is not set"],
  [
    WITH_ROWS,
    '{"file":"a"}\n{"fille":"b"}',
    /t.yaml:2: instruction: no field "file". Did you mean "fille".*\n.*rows.jsonl:2/,
  ],
  [WITH_ROWS, '{"file":null}', 'the field "file" is null'],
  [`${WITH_ROWS}files: { "{{file}}": x }`, '{"file":"../a"}', /t.yaml:5: .*inside the work folder.*\n.*rows.jsonl:1/],
  [WITH_ROWS, '{"file":"a"}\n{"file":', "rows.jsonl:2: each line must be one JSON object"],
  [WITH_ROWS, '{"file":"a"}\n["b"]', "rows.jsonl:2: each line must be one JSON object"],
  [WITH_ROWS, Buffer.from('{"file":"a"}\n{"file":"é"}', "latin1"), "rows.jsonl:2: this is not UTF-8"],
  [WITH_ROWS, "\n", "rows.jsonl: has no rows"],
  ["", "", "t.yaml:1: a task file must be a map"],
])("names the place and the cause (%#)", async ([file, rows, message]) => {
  await expect(load({ "t.yaml": file, "rows.jsonl": rows })).rejects.toThrow(message)
})
