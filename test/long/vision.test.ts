/** `tiltyard train` on pictures: a real vision model, with its real tokenizer, template and processor, and a tiny one. */
import { cpSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { it } from "vitest"
import { fetchModel } from "../../providers/engines/local-worker.ts"
import { folderWith, onPlatform } from "../support/machine.ts"
import { askVision, colourTask, expectToTrain } from "../support/vision.ts"

it("trains SmolVLM on what a real server shows", { timeout: 3_600_000 }, async () => {
  const model = folderWith()
  cpSync(await onPlatform(fetchModel("HuggingFaceTB/SmolVLM-256M-Instruct")), model, {
    recursive: true,
    dereference: true,
  })
  // One small tile an image, since two cores are slow at thirteen large ones.
  const change = (name, settings) =>
    writeFileSync(
      join(model, name),
      JSON.stringify({ ...JSON.parse(readFileSync(join(model, name), "utf8")), ...settings }),
    )
  change("preprocessor_config.json", { size: { longest_edge: 128 }, max_image_size: { longest_edge: 128 } })
  change("processor_config.json", { image_seq_len: 4 })

  const warmStart = { steps: 12, batchSize: 2, learningRate: 2e-3 }
  await expectToTrain(colourTask(24), { model, topLayers: 12, groups: 1, warmStart })
})

it("trains a tiny Qwen2.5-VL on what a real server shows, with the log-probabilities of those pixels", async () => {
  const [task, model] = [colourTask(80), folderWith()]
  await askVision(`build("qwen2_5_vl", given["model"], given["texts"], 0.02)\nresult = 0`, { model, texts: task.texts })
  await expectToTrain(task, {
    model,
    loraRank: 0,
    learningRate: 1e-4,
    warmStart: { steps: 40, batchSize: 2, learningRate: 5e-3 },
  })
})
