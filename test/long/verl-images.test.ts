import { join } from "node:path"
import { expect, it } from "vitest"
import { loadTasks } from "../../tasks/load.ts"
import { askVerl, launch } from "../providers/trainers/verl/launch.ts"
import { runtimes } from "../support/cli.ts"
import { onPlatform } from "../support/machine.ts"
import { colourTask } from "../support/vision.ts"

it("a tool's image reaches veRL's engine as one placeholder, and its processor as the tokens that it counts", async () => {
  const { folder, texts } = colourTask(2)
  const [file, model] = [join(folder, "task.mjs"), join(folder, "model")]
  const training = (await onPlatform(loadTasks(file))).tasks.slice(1, 2)
  const launching = { model, training, folder: join(folder, "trainer"), overrides: ["trainer.use_v1=false"] }
  const { words } = launch({ groups: 1, groupSize: 2 }, launching)
  const serve = [...runtimes.node, "serve", file, "--model", model, "--sandbox", "process", "--port", "0", "--json"]

  // 84 by 56 pixels are 6 by 4 patches, and four patches are a token. The other episode is a fault.
  expect(await askVerl("images.py", { words, serve, call: texts[0] }, folder)).toEqual({
    requests: [{ imageTokens: 1, images: [[84, 56, 220, 20, 20]] }],
    rows: [
      { score: 1, imageTokens: 0, grid: [], positionAxes: 4 },
      { score: 1, imageTokens: 6, grid: [[1, 4, 6]], positionAxes: 4 },
    ],
  })
})
