import { expect, it } from "vitest"
import { readArguments } from "../../../runtimes/play/arguments.ts"
import { showTool } from "../../../runtimes/play/wording.ts"

const text = { type: "string" }
const toolWith = (properties, required, more = {}) => ({
  name: "tool",
  description: "Does it.",
  parameters: { type: "object", properties, required, ...more },
})
const move = toolWith({ times: { type: "integer" }, from: text, to: text, force: { type: "boolean" } }, ["from", "to"])
const shell = toolWith({ line: text, seconds: { type: "number" } }, ["line"])
const tag = toolWith({ names: { type: "array", items: text }, by: { anyOf: [{ type: "object" }, text] } }, ["names"])

it.for([
  [move, '{"from": "a b", "to": "7"}', { from: "a b", to: "7" }],
  [move, "{from: a b, to:7}", { from: "a b", to: "7" }],
  [move, `from="a b" to=7`, { from: "a b", to: "7" }],
  [move, `('a b', to="7")`, { from: "a b", to: "7" }],
  [move, `--to=7 'a b'`, { from: "a b", to: "7" }],
  [move, "http://a it's 3 force=True", { from: "http://a", to: "it's", times: 3, force: true }],
  [move, String.raw`"a\n\"b" ""`, { from: 'a\n"b', to: "" }],
  [shell, `X=1 grep -c "a, b" *.txt`, { line: `X=1 grep -c "a, b" *.txt` }],
  [shell, `"sleep 9" seconds=1.5`, { line: "sleep 9", seconds: 1.5 }],
  [shell, "line=ls -l", { line: "ls -l" }],
  [tag, "7", { names: ["7"] }],
  [tag, "names=[a, 'b]'] by={who: me}", { names: ["a", "b]"], by: { who: "me" } }],
  [toolWith({}), "n=1 word=a", { n: 1, word: "a" }],
  [toolWith({}), "", {}],
])("reads $1", ([tool, typed, args]) => expect(readArguments(typed, tool)).toEqual(args))

it("keeps the digits of a large integer", () => {
  expect(JSON.stringify(readArguments("a b 12345678901234567891", move))).toContain('"times":12345678901234567891')
})

it.for([
  [move, "form=a to=b", 'There is no argument "form". Did you mean "from"?'],
  [shell, 'line="ls" secnds=1', 'There is no argument "secnds". Did you mean "seconds"?'],
  [move, "a", "It needs to."],
  [move, "a b many", "times must be of type number, and many is not."],
  [move, "a b 1 true more", "No argument is left for more."],
  [move, 'from="a to=b', 'The " is never closed.'],
  [shell, '{"line": "ls"', "The { is never closed."],
  [tag, "names=[a: b: c]", "The value of names is neither JSON nor YAML."],
])("refuses $1", ([tool, typed, message]) => expect(() => readArguments(typed, tool)).toThrow(message))

it("shows nested arguments, also those that refer to themselves", () => {
  const node = {
    type: "object",
    properties: { kind: { enum: ["a", 1] }, next: { $ref: "#/$defs/node" } },
    required: ["kind"],
  }
  const properties = {
    most: { type: "integer", default: 3, description: "How many." },
    nodes: { type: "array", items: node },
  }
  const [signature, description, nodes, most] = showTool(toolWith(properties, ["nodes"], { $defs: { node } })).split(
    "\n",
  )
  expect([signature, description, most]).toEqual([
    "tool(nodes, most?)",
    "  Does it.",
    "  most?: integer = 3  How many.",
  ])
  expect(nodes).toMatch(/^ {2}nodes: \[\{ kind: "a" \| 1, next\?: \{ kind: .*… \}.*, …\]$/)
})
