/** `tiltyard serve` as the official client sees it, with real sandboxes and a fake of an engine's server. */
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import OpenAI from "openai"
import { expect, it } from "vitest"
import { addressOf, runtimes, start, tiltyard } from "../support/cli.ts"
import { fakeVllm } from "../support/engines/vllm.ts"
import { chatApi } from "../support/http.ts"
import { descendantsOf, folderWith, needs } from "../support/machine.ts"
import { sh } from "../support/sandboxed.ts"
import { byteTokenizer, END } from "../support/scripted.ts"
import { serving } from "../support/serving.ts"

const LONG = { timeout: 50_000 }
const messages = [{ role: "user", content: "Go." }]
const failure = (promise) => promise.then(expect.unreachable, (error) => error)

/** `script` takes the text before a turn, and gives the turn, or nothing to hang. */
async function vllm(script) {
  const decode = (ids) => new TextDecoder().decode(Uint8Array.from(ids.filter((id) => id < 256)))
  const prompts = new WeakMap()
  async function next(ids, _, sampling) {
    if (!prompts.has(sampling)) prompts.set(sampling, ids)
    const prompt = prompts.get(sampling)
    const said = script(decode(prompt))
    if (said === undefined) return setTimeout(20)
    return { id: new TextEncoder().encode(said)[ids.length - prompt.length] ?? END, raw: -1, tempered: -1 }
  }
  const model = folderWith({
    "tokenizer.json": JSON.stringify(byteTokenizer.tokenizer),
    "tokenizer_config.json": JSON.stringify(byteTokenizer.config),
  })
  const { url } = await fakeVllm({ policy: { load: () => 0, decode, next }, model })
  return ["--engine", "vllm", "--engine-url", url, "--model", "policy"]
}

it.for(Object.keys(runtimes))("on %s, answers and streams, and frees what a client leaves", async (runtime) => {
  const engine = await vllm((text) => {
    if (!text.includes("<tool_response>")) return sh("echo x >> marks; cat marks; ls")
    return text.includes("Hang.") ? undefined : `Saw ${/<tool_response>(.*)<\//s.exec(text)[1].trim().split("\n")}.`
  })
  const run = join(folderWith(), "run")
  const evaluators = [{ type: "command", run: ["true"], files: { "answer.txt": "42" } }]
  const env = { TILTYARD_TOKEN: "open-sesame" }
  const server = await serving({ evaluators }, [...engine, "--out", run], { runtime, env })
  const client = (base, apiKey = "open-sesame") => new OpenAI({ baseURL: server.url + base, apiKey })
  const [bare, versioned] = [client(""), client("/v1")]

  expect((await bare.models.list()).data).toEqual([await versioned.models.retrieve("policy")])
  const { choices } = await bare.chat.completions.create({ model: "policy", messages, n: 2 })
  expect(choices.map(({ message }) => message.content)).toEqual(["Saw x,marks.", "Saw x,marks."])
  expect(await versioned.chat.completions.stream({ model: "policy", messages }).finalContent()).toBe("Saw x,marks.")
  expect(await failure(client("/v1", "wrong").models.list())).toMatchObject({ status: 401 })

  const shells = () => descendantsOf(server.pid).filter(({ command }) => /^\S*node \S*shell-server/.test(command))
  const hang = { model: "policy", messages: [{ role: "user", content: "Hang." }] }
  for (const stream of [true, false]) {
    const leave = new AbortController()
    const asked = bare.chat.completions.create({ ...hang, stream }, { signal: leave.signal }).catch(() => {})
    await expect.poll(shells, LONG).toHaveLength(1)
    if (stream) await asked
    leave.abort()
    await expect.poll(shells, LONG).toEqual([])
  }
  const log = join(run, "episodes.jsonl")
  expect(existsSync(log) ? readFileSync(log, "utf8") : "").toBe("")
  expect(server.output.stderr).not.toMatch(/error|failed/i)
})

it("serves VerlTool's tools with its evaluation service's flags", async (test) => {
  needs(test, "bubblewrap")
  const action = "```python\nprint('0123456789' * 3)\n```\n```output"
  const engine = await vllm((text) => (text.includes("(truncated)") ? `${action} is unrun.` : `${action} is dropped.`))
  const cwd = folderWith({ stops: "```output\n" })
  const own = ["--tool_type", "python_code", "--max_turns", "1", "--min_turns", "0", "--action_stop_tokens", "stops"]
  const cutting = ["--max_obs_length", "13", "--truncate_obs_side", "right", "--enable_mtrl", "False"]
  const server = start([...runtimes.node, "serve", ...own, ...cutting, ...engine, "--port", "0", "--json"], { cwd })
  const client = new OpenAI({ baseURL: await addressOf(server), apiKey: "sk-proj-1234567890" })

  const transcript = `${action}\n012345678901(truncated)...${action} is unrun.`
  const chat = await client.chat.completions.create({ model: "policy", messages })
  expect(chat.choices).toMatchObject([{ message: { content: transcript }, finish_reason: "stop" }])
  const raw = await client.completions.create({ model: "policy", prompt: "<|im_start|>assistant\n" })
  expect(raw.choices).toMatchObject([{ text: transcript, finish_reason: "stop" }])
})

it("answers through a chat engine, and without an engine says what to pass", async () => {
  const api = await chatApi([["sh", '{"line": "echo hi"}'], "It said hi."])
  const flags = ["--engine", "openai", "--engine-url", api.url, "--model", "org/m"]
  const [chat, none] = (await Promise.all([serving({}, flags), serving()])).map(
    ({ url }) => new OpenAI({ baseURL: url, apiKey: "none" }),
  )
  expect(await chat.models.retrieve("org/m")).toMatchObject({ id: "org/m" })
  expect(await chat.chat.completions.create({ model: "org/m", messages })).toMatchObject({
    choices: [{ message: { content: "It said hi." } }],
    usage: { prompt_tokens: 10, completion_tokens: 10 },
  })
  const raw = await failure(chat.completions.create({ model: "org/m", prompt: "Go." }))
  expect(raw).toMatchObject({ status: 400, message: expect.stringMatching(/takes only messages/) })
  for (const asked of [() => none.models.list(), () => none.chat.completions.create({ model: "m", messages })]) {
    expect(await failure(asked())).toMatchObject({ status: 404, message: expect.stringMatching(/with --engine/) })
  }
})

it.for([
  [["quickstart", "--tool_type", "python_code"], /either from a task file/],
  [["--tool_type", "python_code", "--min_turns", "1", "--max_turns", "x"], /--max_turns: .*\n--min_turns: must be 0/],
])("refuses %j", async ([words, why]) => {
  expect(await tiltyard(["serve", ...words])).toMatchObject({ code: 2, stderr: expect.stringMatching(why) })
})
