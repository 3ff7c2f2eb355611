/** A real llama.cpp server, and what transformers makes of the tokens that it samples. */
import { execFileSync } from "node:child_process"
import { expect, vi } from "vitest"
import { start } from "../cli.ts"
import { pythonWith } from "../overlay.ts"
import { askPython, quickToStart } from "../python.ts"

/** Runs `code` with `to_gguf` at hand, and these arguments. */
export async function convert(code, ...args) {
  const options = { cwd: import.meta.dirname, env: quickToStart(), stdio: "pipe" }
  execFileSync(
    await pythonWith("gguf"),
    ["-B", "-c", `import sys\nfrom to_gguf import to_gguf\n${code}`, ...args],
    options,
  )
}

const FETCH = `
from huggingface_hub import snapshot_download
to_gguf(snapshot_download(sys.argv[1], allow_patterns=["config.json", "tokenizer*", "model.safetensors"]), sys.argv[2])`

export const convertFromHub = (name, file) => convert(FETCH, name, file)

/** With these, it computes in float32 throughout. */
export const EXACT = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]

/** Gives its address. It lasts as long as the test. */
export function llamaServer(file, ...flags) {
  const { output } = start([
    "llama-server",
    "--model",
    file,
    ..."--host 127.0.0.1 --port 0 --threads 1".split(" "),
    ...flags,
  ])
  const listening = () => /listening on (http\S+)/.exec(output.stderr)?.[1] ?? expect.fail(output.stderr)
  return vi.waitFor(listening, { timeout: 120_000, interval: 50 })
}

const SCORE = `
import torch
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained(given["model"], dtype=torch.float32)
result = []
for prompt, ids, temperature in given["rows"]:
    with torch.no_grad():
        logits = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1]
    result.append((logits / temperature).log_softmax(-1)[range(len(ids)), ids].tolist())`

/** How far each log-probability that the engine gave is from transformers'. */
export async function gaps(model, turns) {
  const rows = turns.map(({ prompt, ids, temperature }) => [[...prompt], [...ids], temperature])
  const expected = await askPython(SCORE, { model, rows })
  return turns.flatMap(({ logprobs }, row) =>
    [...logprobs].flatMap((value, at) => (Number.isFinite(value) ? Math.abs(value - expected[row][at]) : [])),
  )
}
