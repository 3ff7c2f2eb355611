/** The quickstart learns, and learns from its rewards. */
import { expect, it } from "vitest"
import { start, summaryOf } from "../support/cli.ts"

const gain = ({ heldOut }) => heldOut.at(-1).mean - heldOut[0].mean

it("gains 0.25 on held-out rows over three seeds, and nothing with shuffled rewards", async (test) => {
  const { seeds, shuffled, plot } = await summaryOf(start(["npm", "run", "-s", "curve"]).done)
  await test.annotate(`${plot}: gains of ${seeds.map(gain)}, and ${gain(shuffled)} when shuffled`)
  expect(seeds.map(gain).reduce((a, b) => a + b) / 3).toBeGreaterThanOrEqual(0.25)
  expect(shuffled.updates).toBeGreaterThan(shuffled.steps / 2)
  expect(shuffled.heldOut.at(-1).mean).toBeLessThanOrEqual(shuffled.heldOut[0].high)
})
