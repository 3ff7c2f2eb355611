/** What models write that no template does. */
import { expect, it } from "vitest"
import { chooseFormat } from "../../../../core/episode/formats/index.ts"
import { makeVocabulary } from "../../../../core/episode/vocabulary.ts"
import { onBytes, textOnBytes } from "./models.ts"

const properties = {
  text: { type: "string" },
  note: { anyOf: [{ type: "string" }, { type: "null" }] },
  level: { $ref: "#/$defs/Level" },
  count: { type: "integer" },
}
const parameters = { type: "object", properties, $defs: { Level: { enum: ["1", "2"] } } }
const tools = [{ name: "f", description: "", parameters, home: { server: "s", name: "g" } }]

function reader(template, name) {
  const files = onBytes(template)
  const [{ format }, { encode }] = [chooseFormat(files, name), makeVocabulary(files, [])]
  return {
    read: (text, given = tools) => format.parse(encode(text), given),
    after: (stop, calls) => textOnBytes(template, format.observation(["ok"], encode(stop)[0], calls)),
  }
}

const calling = (args, name = "f") => ({ content: "", calls: [{ name, arguments: JSON.stringify(args) }] })
const MALFORMED = { content: "", calls: [{ name: "" }] }
const answering = (content) => ({ content, calls: [] })

it("reads Hermes's calls, but none that is only thought about", () => {
  const { read } = reader("qwen3")
  const call = '<tool_call>{"name": "f", "arguments": "{\\"count\\":1}"}</tool_call>'
  expect(read(call)).toEqual(calling({ count: 1 }))
  expect(read(`<think>${call}</think> no`)).toEqual({ reasoning: call, ...answering("no") })
  expect(reader("qwen3_thinking_2507").read(call)).toEqual({ reasoning: call, ...answering("") })
  for (let end = "<tool_call>".length; end < call.length; end++)
    expect(read(call.slice(0, end))).toMatchObject(MALFORMED)
})

it("types Qwen's XML by the schema", () => {
  const { read } = reader("qwen3_coder")
  const xml = (values) =>
    `<tool_call>\n<function=f>\n${Object.entries(values)
      .map(([key, text]) => `<parameter=${key}>\n${text}\n</parameter>\n`)
      .join("")}</function>\n</tool_call>`
  expect(read(xml({ text: "\n  [1] \n", note: "7", level: "2", count: " 3", other: "True" }))).toEqual(
    calling({ text: "\n  [1] \n", note: "7", level: "2", count: 3, other: true }),
  )
  expect(read(xml({ text: "None", note: "None", count: "1,2", other: '"a"' }))).toEqual(
    calling({ text: "None", note: null, count: "1,2", other: '"a"' }),
  )
  expect(read("<tool_call><function=f><parameter=count>3</parameter></function></tool_call>")).toEqual(
    calling({ count: 3 }),
  )
  expect(
    read("<tool_call><function=f><parameter=text>a<parameter=note>b</parameter></function></tool_call>"),
  ).toMatchObject(MALFORMED)
  const two = xml({ text: "a", note: "b" })
  for (const tag of ["</parameter>\n", "</function>", "<tool_call>\n"])
    expect(read(two.replace(tag, "")), tag).toMatchObject(MALFORMED)
})

it("reads Harmony's recipient in either place, and takes the answer from the final channel", () => {
  const { read, after } = reader("gptoss")
  for (const header of [
    "<|channel|>commentary to=functions.f <|constrain|>json",
    "<|channel|>commentary to=functions.f<|constrain|>json",
    "<|channel|>analysis to=functions.f code",
    " to=functions.f<|channel|>commentary json",
  ]) {
    expect(read(`${header}<|message|>{"count": 1}<|call|>`)).toEqual(calling({ count: 1 }))
    expect(read(`${header}<|message|>{"count": 1}<|return|>`)).toMatchObject(MALFORMED)
  }
  expect(read("<|channel|>commentary<|message|>{}<|call|>")).toMatchObject(MALFORMED)
  expect(read("<|channel|>analysis<|message|>It is 4<|return|>")).toEqual({ reasoning: "It is 4", ...answering("") })
  expect(
    read("<|channel|>commentary<|message|>So<|end|><|start|>assistant<|channel|>final<|message|>4<|return|>").content,
  ).toBe("4")
  expect(after("<|call|>", MALFORMED.calls)).toMatch(/^<\|start\|>functions.unknown to=assistant/)
  expect(after("<|endoftext|>")).toMatch(/^<\|end\|><\|start\|>/)
})

it("tells Llama's calls from answers in JSON", () => {
  const { read, after } = reader("llama3_1")
  const call = '{"type": "function", "name": "f", "parameters": {"count": 1}}'
  expect(read(`<|python_tag|>${call}<|eom_id|>`)).toEqual(calling({ count: 1 }))
  for (const text of ['{"name": "Ada", "age": 36}', '{"name": "f"}', `Try ${call}`])
    expect(read(`${text}<|eot_id|>`)).toEqual(answering(text))
  expect(read(call, [])).toEqual(answering(call))
  for (const text of ['<|python_tag|>f.call(count="1")', "f<|eom_id|>", `${call}; ${call}`])
    expect(read(text)).toMatchObject(MALFORMED)
  expect(after("<|eom_id|>")).toBe(after("<|eot_id|>"))
  expect(after("<|end_of_text|>")).toBe(`<|eot_id|>${after("<|eot_id|>")}`)
})

it("reads Gemma's calls, and opens a result exactly once", () => {
  const { read, after } = reader("gemma4_v5")
  const call = (args) => `<|tool_call>call:f${args}<tool_call|>`
  expect(read(call('{ count: 1, <|"|>text<|"|> : <|"|>a,b:"c"<|"|> }'))).toEqual(calling({ count: 1, text: 'a,b:"c"' }))
  for (const args of ["{text:a}", '{text:<|"|>a}', "{count:1}}", "(count=1)"])
    expect(read(call(args))).toMatchObject(MALFORMED)
  expect(read("Well<|tool_response>")).toMatchObject(MALFORMED)
  expect(read(`<|channel>thought\n${call("{}")}<channel|>No<turn|>`)).toMatchObject(answering("No"))
  const { calls } = calling({})
  expect(after("<|tool_response>", calls)).toBe('response:f{value:<|"|>ok<|"|>}<tool_response|>')
  expect(after("<turn|>", calls)).toBe(`<|tool_response>${after("<|tool_response>", calls)}`)
})

it("finds a ReAct action's tool by its server, and takes any JSON for an answer", () => {
  const { read } = reader("qwen3", "react-json")
  const action = (server) => JSON.stringify({ thought: "t", action: { server, tool: "g", arguments: { count: 1 } } })
  expect(read(`<think>So</think>\n\`\`\`json\n${action("s")}\n\`\`\``)).toEqual({
    reasoning: "So\nt",
    ...calling({ count: 1 }),
  })
  expect(read(action("other"))).toMatchObject(calling({ count: 1 }, "other__g"))
  expect(read('{"answer": {"é": [1]}}')).toEqual(answering('{"é": [1]}'))
  for (const text of ["It is 4.", '{"thought": "t"}', action()]) expect(read(text)).toMatchObject(MALFORMED)
})
