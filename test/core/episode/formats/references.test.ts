/** Each format's ids, against what transformers or openai-harmony renders. docs/formats.md lists the differences. */
import { spawn } from "node:child_process"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { afterAll, describe, expect, it, vi } from "vitest"
import { chooseFormat } from "../../../../core/episode/formats/index.ts"
import { asFunctionTool } from "../../../../core/episode/messages.ts"
import { folderWith } from "../../../support/machine.ts"
import { onBytes, onRealTokenizer, python, textOnBytes } from "./models.ts"

vi.setConfig({ testTimeout: 240_000 })

const renderer = spawn(python, [join(import.meta.dirname, "references.py")], { stdio: ["pipe", "pipe", "inherit"] })
const replies = createInterface(renderer.stdout)[Symbol.asyncIterator]()
afterAll(() => void renderer.kill())

async function reference({ folder, tokenizer, config, template }, messages, tools, options = {}) {
  const path = join(folder ?? folderWith(), "tokenizer.json")
  const byteLevel = { ...tokenizer.decoder, trim_offsets: false }
  if (!folder) writeFileSync(path, JSON.stringify({ ...tokenizer, pre_tokenizer: byteLevel, decoder: byteLevel }))
  const asked = {
    tokenizer: path,
    config,
    template,
    messages,
    tools: tools.map(asFunctionTool),
    open: true,
    ...options,
  }
  renderer.stdin.write(`${JSON.stringify(asked)}\n`)
  const ids = JSON.parse((await replies.next()).value)
  if (!Array.isArray(ids)) throw new Error(ids)
  return ids
}

const object = (properties, required = []) => ({ type: "object", properties, required })

const weather = {
  name: "météo",
  description: 'Says <b>"晴れ"</b> & more',
  parameters: object(
    {
      city: { type: "string", description: "Où?" },
      days: { type: "array", items: { type: "integer" } },
      Exact: { type: "boolean" },
      within: { type: "number" },
    },
    ["city"],
  ),
}
const clock = { name: "clock", description: "The time", parameters: object({ zone: { type: "string" } }) }

/** As pydantic and zod write them. */
const awkward = {
  name: "order-things",
  description: "  Two\nlines\x1f",
  parameters: {
    ...object({
      items: { type: "array", items: object({ sku: { type: "string" }, items: { type: "integer" } }, ["sku"]) },
      note: { anyOf: [{ type: "string" }, { type: "null" }], default: null, title: "Note" },
      maybe: { type: ["string", "null"], description: 'It\'s "either"' },
      mixed: { type: "array", items: { type: ["number", "boolean"], minimum: 0.00001 } },
      unit: { type: "string", enum: ["°C", "°F"], default: "°C" },
      tolerance: { type: "number", default: 1e-7, exclusiveMinimum: 0 },
      rush: { type: "boolean", default: false },
      extra: { type: "object", additionalProperties: true },
      shape: { oneOf: [{ type: "string" }, object({ keys: { type: "number" } })] },
      place: { $ref: "#/$defs/Place" },
      any: {},
    }),
    additionalProperties: false,
    $defs: { Place: object({ at: { type: "string" } }) },
  },
}

const instruction = [
  { role: "system", content: "Sé breve." },
  { role: "user", content: "Bonjour" },
  { role: "assistant", content: "Grüezi" },
  { role: "user", content: "Zürich 🌦, 12345.67?\n\n  Or\tnot" },
]

const call = (name, args) => ({ name, arguments: JSON.stringify(args) })
const first = call("météo", { days: [1, 2], Exact: true, within: 0.00002, city: 'Zürich "ZH"\n東京' })
const second = call("météo", { city: "12", more: { é: ["x", { n: -1.5 }] } })

/** `says` is what a family's turn of calls can hold beside one call. */
function script(says) {
  const has = (what, value) => (says.includes(what) ? value : undefined)
  const opening = { content: has("content", "Je regarde.") ?? "", reasoning: has("thought", "Hmm…\n\nÇa dépend.") }
  const turns = has("calls", [{ ...opening, calls: [first, call("clock", {})] }]) ?? [
    { ...opening, calls: [first] },
    { content: "", reasoning: has("thought", "Et l'heure?"), calls: [call("clock", {})] },
  ]
  return [
    ...turns,
    { content: "", reasoning: has("thought", "Encore."), calls: [second] },
    { content: "Il fait −3 °C.", reasoning: has("thought", "Voilà."), calls: [] },
  ]
}

const RESULTS = ['−3 °C in "2024"\n\\ 雪', '{"a":1}']

/** The whole episode, as our ids and as the messages that a reference takes. */
function play(format, turns, tools) {
  const ids = [...format.prompt(instruction, tools)]
  const messages = [...instruction]
  for (const turn of turns) {
    const written = format.write(turn, tools)
    const results = RESULTS.slice(0, turn.calls.length)
    ids.push(...written, ...(results.length > 0 ? format.observation(results, written.at(-1), turn.calls) : []))
    const calls = turn.calls.map(({ name, arguments: args }, at) => ({
      id: `call${at}`,
      type: "function",
      function: { name, arguments: JSON.parse(args) },
    }))
    messages.push(
      {
        role: "assistant",
        content: turn.content,
        reasoning_content: turn.reasoning,
        tool_calls: calls.length > 0 ? calls : undefined,
      },
      ...results.map((content, at) => ({
        role: "tool",
        content,
        name: turn.calls[at].name,
        tool_call_id: `call${at}`,
      })),
    )
  }
  return { ids, messages }
}

/** A template goes on after the last stop token with a line break, which no episode holds. */
const toLastStop = (ids, format) => ids.slice(0, ids.findLastIndex((id) => format.stopIds.includes(id)) + 1)

const ALL = ["thought", "content", "calls"]
const UNTHINKING = ["content", "calls"]

const TEMPLATES = [
  ["qwen2_5", "hermes", UNTHINKING],
  ["qwen3", "hermes", ALL],
  ["qwen3_instruct_2507", "hermes", UNTHINKING],
  ["qwen3_thinking_2507", "hermes", ALL],
  ["qwen3_vl", "hermes", UNTHINKING],
  ["qwen3_coder", "qwen-xml", UNTHINKING],
  ["qwen3_coder_next", "qwen-xml", UNTHINKING],
  ["qwen3_5_think", "qwen-xml", ALL],
  ["qwen3_5_nothink", "qwen-xml", UNTHINKING],
  ["qwen3_6", "qwen-xml", ALL],
  ["qwen3_8", "qwen-xml", ALL],
  ["llama3_1", "llama3", []],
  ["llama3_2", "llama3", []],
  ["gemma4_v5", "gemma4", ["thought", "calls"]],
]

describe.for(TEMPLATES)("%s", ([template, name, says]) => {
  it(`gets ${name}, whose episode is what transformers renders`, async () => {
    const files = onBytes(template)
    const { name: chosen, format, warning } = chooseFormat(files)
    expect({ chosen, warning }).toEqual({ chosen: name })
    const tools = [weather, clock, awkward]
    const { ids, messages } = play(format, script(says), tools)
    const theirs = toLastStop(await reference(files, messages, tools, { open: false }), format)
    expect(textOnBytes(template, ids)).toBe(textOnBytes(template, theirs))
    expect(ids).toEqual(theirs)
  })
})

it.for(["gptoss", "gemma4", "gemma4_v2", "gemma4_v6", "gemma4_v10", "qwen3_coder_v2"])(
  "%s has the prompt that transformers renders, with tools and without",
  async (template) => {
    const files = onBytes(template)
    const { format, warning } = chooseFormat(files)
    expect(warning).toBeUndefined()
    for (const tools of [[weather, awkward], []]) {
      const theirs = await reference(files, instruction, tools)
      expect(textOnBytes(template, format.prompt(instruction, tools))).toBe(textOnBytes(template, theirs))
    }
  },
)

describe("on the real tokenizer", () => {
  const real = ["qwen3", "qwen3_6", "llama3_2", "gemma4_v5"]
  it.for(TEMPLATES.filter(([template]) => real.includes(template)))("%s", async ([template, name, says]) => {
    const files = await onRealTokenizer(template)
    const { format } = chooseFormat(files, name)
    const tools = [weather, clock, awkward]
    const { ids, messages } = play(format, script(says), tools)
    expect(ids).toEqual(toLastStop(await reference(files, messages, tools, { open: false }), format))

    // No merge of this vocabulary builds a control token out of its spelling.
    const spellings = files.tokenizer.added_tokens.filter(({ special }) => special)
    const controls = (result) =>
      format
        .observation([result], format.stopIds[0], [first])
        .filter((id) => spellings.some((token) => token.id === id))
    expect(controls(spellings.map(({ content }) => content).join(""))).toEqual(controls("ok"))
  })

  it("gptoss gives the episode that openai-harmony renders, and the prompt that transformers does", async () => {
    const files = await onRealTokenizer("gptoss")
    const { name, format } = chooseFormat(files)
    expect([name, format.stopIds.slice(0, 2)]).toEqual(["harmony", [200_002, 200_012]])
    const { ids, messages } = play(format, script(["thought", "content"]), [weather, clock])
    expect(ids).toEqual(await reference(files, messages, [weather, clock], { harmony: true }))
    expect([...format.prompt(instruction, [awkward])]).toEqual(await reference(files, instruction, [awkward]))
  })
})

describe("ReAct JSON", () => {
  const tool = { ...clock, name: "world__clock", home: { server: "world", name: "clock" } }
  const turns = [
    { content: "", reasoning: "Où?", calls: [call(tool.name, { zone: "東京" })] },
    { content: "", reasoning: "", calls: [call(tool.name, {})] },
  ]
  const system = `${instruction[0].content}

Each of your messages is one JSON object.
These are your tools:
{"server": "world", "tool": "clock", "description": "The time", "arguments": {"type": "object", "properties": {"zone": {"type": "string"}}, "required": []}}
To use one, write {"thought": <text>, "action": {"server": <server>, "tool": <tool>, "arguments": <JSON object>}}
To finish, write {"thought": <text>, "answer": <your answer>}`
  const messages = [
    { role: "system", content: system },
    ...instruction.slice(1),
    ...[
      '{"thought": "Où?", "action": {"server": "world", "tool": "clock", "arguments": {"zone": "東京"}}}',
      '{"thought": "", "action": {"server": "world", "tool": "clock", "arguments": {}}}',
    ].flatMap((content) => [
      { role: "assistant", content },
      { role: "user", content: `Tool execution result:\n${RESULTS[0]}` },
    ]),
  ]

  it.for(["qwen3", "smollm2", "llama3_1", "gemma4_v5", "phi4_mini", "gptoss"])(
    "on %s is what transformers renders",
    async (template) => {
      const files = template === "qwen3" ? await onRealTokenizer(template) : onBytes(template)
      const { ids } = play(chooseFormat(files, "react-json").format, turns, [tool])
      const theirs = await reference(files, messages, [])
      if (template !== "gptoss") return expect(ids).toEqual(theirs)
      expect(textOnBytes(template, ids).replaceAll("<|return|>", "<|end|>")).toBe(textOnBytes(template, theirs))
    },
  )
})

describe("a deliberate difference", () => {
  async function both(template, turns) {
    const files = onBytes(template)
    const { ids, messages } = play(chooseFormat(files).format, turns, [weather])
    return [ids, await reference(files, messages, [weather])].map((each) => textOnBytes(template, each))
  }

  it("keeps the empty thought with which the larger Gemma 4's prompt ends", async () => {
    const [ours, theirs] = await both("gemma4_v10", [{ content: "", calls: [first, second] }])
    expect(ours).toBe(theirs.replace("<|tool_call>", "<|channel>thought\n<channel|>$&"))
  })

  it("keeps Gemma 4's text before its calls", async () => {
    const [ours, theirs] = await both("gemma4_v5", [{ content: "Bon.", calls: [first] }])
    expect(ours).toBe(theirs.replace(/(<\|tool_call>.*)Bon\.<turn\|>\n$/s, "Bon.$1"))
  })

  it("follows openai-harmony where gpt-oss's template quotes a result and drops a token", async () => {
    const [ours, theirs] = await both("gptoss", [{ content: "", calls: [first] }])
    const unquoted = theirs.replace(JSON.stringify(RESULTS[0]), RESULTS[0])
    expect(ours).toBe(unquoted.replace("commentary json", "commentary <|constrain|>json"))
  })
})
