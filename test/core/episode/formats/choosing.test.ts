/** Which format a model gets, and what is refused before a run. */
import * as Effect from "effect/Effect"
import { expect, it, onTestFinished, vi } from "vitest"
import { chooseFormat } from "../../../../core/episode/formats/index.ts"
import { Progress } from "../../../../core/progress.ts"
import { formatIn } from "../../../../providers/engines/tokenizer-files.ts"
import { tiltyard } from "../../../support/cli.ts"
import { folderWith } from "../../../support/machine.ts"
import { onBytes, textOnBytes } from "./models.ts"

const user = [{ role: "user", content: "Hi" }]

async function open(template, name, files = onBytes(template)) {
  const folder = folderWith({
    "tokenizer.json": JSON.stringify(files.tokenizer),
    "tokenizer_config.json": JSON.stringify(files.config),
    "chat_template.jinja": files.template,
  })
  const notices = []
  const tools = [{ name: "f", description: "", parameters: {} }]
  const outcome = await formatIn(folder, "M", name).pipe(
    Effect.provideService(Progress, ({ message }) => notices.push(message)),
    Effect.match({
      onSuccess: (format) => ({ prompt: textOnBytes(template, format.prompt(user, tools)) }),
      onFailure: ({ _tag, message }) => ({ [_tag]: message }),
    }),
    Effect.runPromise,
  )
  return { ...outcome, notices }
}

const AS_TEXT = expect.stringContaining("You can use these tools:")

it.for(["smollm2", "llama3", "phi4_mini"])("gives Hermes as text to %s, which knows no tools", async (template) => {
  for (const name of [undefined, "hermes"]) expect(await open(template, name)).toEqual({ prompt: AS_TEXT, notices: [] })
})

it("names the format that it picks", async () => {
  expect(await open("gptoss")).toEqual({
    prompt: expect.stringContaining("namespace functions"),
    notices: ["M gets the harmony format, which its chat template writes."],
  })
})

it.for([
  ["qwen3", "qwen-xml", "writes hermes"],
  ["qwen3_6", "llama3", "writes qwen-xml"],
  ["llama3_2", "harmony", "writes llama3"],
  ["gptoss", "gemma4", "writes harmony"],
  ["llama3", "llama3", "knows no tools"],
  ["glm4moe", "qwen-xml", "writes tool calls in a format that Tiltyard lacks"],
])("refuses to give %s %s", async ([template, name, why]) => {
  const { BadInput } = await open(template, name)
  expect(BadInput).toContain(`The ${name} format cannot be used with M: its chat template ${why}.`)
})

it("refuses a format whose tokens the tokenizer lacks", async () => {
  const files = onBytes("gemma4_v5")
  files.tokenizer.added_tokens = files.tokenizer.added_tokens.filter(({ content }) => content !== '<|"|>')
  expect((await open("gemma4_v5", "gemma4", files)).BadInput).toContain('its tokenizer has no <|"|>')
})

it.for([
  ["llama3_1", "hermes", "writes llama3"],
  ["qwen3_6", "hermes", "writes qwen-xml"],
  ["glm4moe", undefined, "writes tool calls in a format that Tiltyard lacks"],
])("only warns of Hermes on %s, which stored runs have", async ([template, name, why]) => {
  expect(await open(template, name)).toEqual({ prompt: AS_TEXT, notices: [expect.stringContaining(why)] })
})

it.for([
  ["gptoss", "Current date: 2026-01-01"],
  ["llama3_2", "Today Date: 01 Jan 2026"],
])("gives %s the same date on any day", ([template, date]) => {
  vi.setSystemTime("2031-05-17")
  onTestFinished(() => void vi.useRealTimers())
  expect(textOnBytes(template, chooseFormat(onBytes(template)).format.prompt(user, []))).toContain(date)
})

it("takes an option from the first line of a template", () => {
  const files = onBytes("qwen3_6")
  const { format } = chooseFormat({ ...files, template: `{%- set enable_thinking = false -%}\n${files.template}` })
  expect(textOnBytes("qwen3_6", format.prompt(user, []))).toMatch(/<think>\n\n<\/think>\n\n$/)
  expect(format.parse(Int32Array.from(Buffer.from("Hi")))).toEqual({ content: "Hi", calls: [] })
})

it("lists a tool on which gpt-oss's template fails in Python", () => {
  const parameters = { type: "object", properties: { n: { type: "integer", enum: [1, 2], default: null } } }
  const ids = chooseFormat(onBytes("gptoss")).format.prompt(user, [{ name: "f", description: "", parameters }])
  expect(textOnBytes("gptoss", ids)).toContain("n?: number, // default: None")
})

it.for([
  [["--format", "harmoney"], /--format.*harmony/],
  [["--format", "react-json", "--engine", "openai", "--model", "m"], /--format.*openai engine/],
])("takes %j for bad input", async ([flags, message]) => {
  const cwd = folderWith({ "task.yaml": "instruction: Go.\nevaluators: [{ type: answer, equals: done }]" })
  expect(await tiltyard(["eval", "task.yaml", ...flags], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(message),
  })
})
