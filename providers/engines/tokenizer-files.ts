/** A model's format, from the tokenizer in its folder or on the Hugging Face hub. */
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import { hermes } from "../../core/episode/formats/hermes.ts"
import type { TokenizerFiles } from "../../core/episode/vocabulary.ts"
import { BadInput, describe } from "../../core/errors.ts"
import type { Settings } from "../../core/run/settings.ts"
import { installOnce } from "../host/installs.ts"

const FILES = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]

export function readTokenizerFiles(folder: string): TokenizerFiles {
  const [tokenizer, config = "{}", template] = FILES.map((name) =>
    existsSync(join(folder, name)) ? readFileSync(join(folder, name), "utf8") : undefined,
  )
  if (tokenizer === undefined) throw new Error(`there is no tokenizer.json in ${folder}`)
  // GPT-2 and its kin leave their end token to the tokenizer's class.
  const eos = tokenizer.includes('"<|endoftext|>"') ? { eos_token: "<|endoftext|>" } : {}
  return { tokenizer: JSON.parse(tokenizer), config: { ...eos, ...JSON.parse(config) }, template }
}

/** With no `name`, the one that the model's template writes. */
export const formatIn = (folder: string, model: string, _name?: Settings["format"]) =>
  Effect.try({
    try: () => hermes(readTokenizerFiles(folder)),
    catch: (error) => new BadInput({ message: `The Hermes format cannot be used with ${model}: ${describe(error)}.` }),
  })

/** The model's folder, or one that holds its tokenizer alone. */
export const tokenizerFolder = Effect.fnUntraced(function* (model: string) {
  if (existsSync(model)) return model
  const client = HttpClient.followRedirects(yield* HttpClient.HttpClient)
  const hub = process.env.HF_ENDPOINT || "https://huggingface.co"
  const headers = process.env.HF_TOKEN ? { authorization: `Bearer ${process.env.HF_TOKEN}` } : {}

  const download = Effect.fnUntraced(function* (name: string, folder: string) {
    const response = yield* client.get(`${hub}/${model}/resolve/main/${name}`, { headers })
    if (response.status === 200) writeFileSync(join(folder, name), yield* response.text)
    else if (response.status !== 404 || name === FILES[0]) yield* Effect.fail(`${name}: HTTP ${response.status}`)
  })
  const install = { kind: "tokenizer", recipe: [hub, model], what: `the tokenizer of ${model}` }
  return yield* installOnce(install, (folder) => Effect.forEach(FILES, (name) => download(name, folder))).pipe(
    Effect.mapError(
      (error) =>
        new BadInput({
          message: `"${model}" is neither a folder nor a model that the hub gave (${describe(error)}). Name the tokenizer's model with --model; a gated one needs HF_TOKEN.`,
        }),
    ),
  )
})
