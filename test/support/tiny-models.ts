/** Random models that are small enough to take a step in seconds. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { beforeAll } from "vitest"
import { installFolder, installOnce } from "../../providers/host/installs.ts"
import { onPlatform, root } from "./machine.ts"
import { SMOL } from "./python.ts"
import { askVision } from "./vision.ts"

const MAKE = `
tokenizer = hf.AutoTokenizer.from_pretrained(given["tokenizer"])
tokenizer.save_pretrained(given["text"])
sizes = TEXT | dict(vocab_size=len(tokenizer), hidden_size=16, max_position_embeddings=32768)
model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model("llama", **sizes))
# The first dimension is the same for every token, and so acts as a bias towards the end of a turn.
model.model.embed_tokens.weight.data[:, 0] = 1
model.lm_head.weight.data[:, 0] = 0
model.lm_head.weight.data[tokenizer.eos_token_id, 0] = 2.2
model.save_pretrained(given["text"])
build("qwen2_5_vl", given["vision"])
result = None`

const [kind, what] = ["test-models", "tiny models"]
const recipe = [
  MAKE,
  ...["test/providers/python/tiny_vision.py", "providers/python/requirements.txt"].map((file) =>
    readFileSync(join(root, file), "utf8"),
  ),
]

/** Their folders, which are made once, before the first suite that asks. */
export function tinyModels() {
  const folder = installFolder({ kind, recipe })
  const models = { text: join(folder, "text"), vision: join(folder, "vision") }
  const make = () => Effect.promise(() => askVision(MAKE, { ...models, tokenizer: SMOL }))
  beforeAll(async () => void (await onPlatform(installOnce({ kind, recipe, what }, make))))
  return models
}
