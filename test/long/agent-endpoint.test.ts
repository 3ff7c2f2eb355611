/** The official Python client, and VerlTool's own script, against the agent endpoint on a real model with real Python. */

import { join } from "node:path"
import { expect, it } from "vitest"
import { addressOf, runtimes, start, summaryOf } from "../support/cli.ts"
import { folderWith, needs } from "../support/machine.ts"
import { pythonWith } from "../support/overlay.ts"
import { SMOL } from "../support/python.ts"
import { verlToolFolder } from "../support/verltool.ts"

function serve() {
  const words = ["serve", "--tool_type", "python_code", "--model", SMOL, "--action_stop_tokens", "</python>"]
  return addressOf(start([...runtimes.node, ...words, "--port", "0", "--json"], { cwd: folderWith() }), 600_000)
}

/** The model calls Python because it is shown two examples. */
const CLIENT = String.raw`
import json, sys, openai
from transformers import AutoTokenizer
client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key="none")
model = client.models.list().data[0].id
messages = []
for a, b in (12, 13), (251, 7):
    shown = f"<python>print({a} * {b})</python>\n<result>\n{a * b}\n</result>\nIt is {a * b}."
    messages += [{"role": "user", "content": f"What is {a} * {b}?"}, {"role": "assistant", "content": shown}]
messages.append({"role": "user", "content": "What is 1234 * 567?"})
tokenizer = AutoTokenizer.from_pretrained(model)
prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
asked = {"model": model, "temperature": 0, "max_tokens": 40}

chat = client.chat.completions.create(messages=messages, **asked)
chunks = client.chat.completions.create(messages=messages, stream=True, **asked)
streamed = "".join(chunk.choices[0].delta.content for chunk in chunks)
raw = client.completions.create(prompt=prompt, **asked)
try:
    client.chat.completions.create(messages=messages, logprobs=True, **asked)
except openai.BadRequestError as error:
    refused = error.param
# The client does not check what it is sent, unless it is asked to.
type(chat).model_validate(chat.to_dict())
type(raw).model_validate(raw.to_dict())
print(json.dumps({
    "texts": [chat.choices[0].message.content, streamed, raw.choices[0].text],
    "prompts": [len(tokenizer.encode(prompt)), chat.usage.prompt_tokens, raw.usage.prompt_tokens],
    "steps": [step["role"] for step in chat.choices[0].tiltyard["steps"]],
    "refused": refused,
}))`

it("gives the Python client one transcript, whole, streamed or from a raw prompt", async (test) => {
  needs(test, "bubblewrap")
  const { texts, prompts, steps, refused } = await summaryOf(
    start([await pythonWith("engines"), "-c", CLIENT, await serve()]).done,
  )
  await test.annotate(texts[0])
  expect(texts[0]).toContain(`</python>\n<result>\n${1234 * 567}\n</result>\n`)
  expect(texts).toEqual(Array(3).fill(texts[0]))
  expect(prompts).toEqual(Array(3).fill(prompts[0]))
  expect([steps.slice(0, 3), refused]).toEqual([["assistant", "tool", "assistant"], "logprobs"])
})

/** Its `main` is called directly, since python-fire is not installed beside the client. */
const THEIRS = `
import runpy, sys, types
sys.modules["fire"] = types.ModuleType("fire")
main = runpy.run_path(sys.argv[1])["main"]
for kind in "chat_completion", "completion":
    main(sys.argv[2], sys.argv[3], test_type=kind, max_tokens=32)`

it("answers VerlTool's test of its evaluation service", async (test) => {
  needs(test, "bubblewrap", "verltool")
  const script = join(verlToolFolder(), "../eval_service/test/test_api.py")
  const { code, stdout, stderr } = await start([await pythonWith("engines"), "-c", THEIRS, script, SMOL, await serve()])
    .done
  expect(code, stderr).toBe(0)
  const [, chat, raw] = stdout.split(/^(?:Testing .*\n)+/m)
  expect(chat.trim()).not.toBe("")
  expect(raw).toBe(chat)
})
