import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { expect, it } from "vitest"
import { Status } from "../../runtimes/cli/status.ts"
import { plainText } from "../../runtimes/cli/terminal.ts"

it("shows the step, the reward, each stage, the rate of tokens and the time left", () => {
  const status = new Status()
  status.take({ type: "phase", name: "step 1/2", total: 40 }, 100)
  status.take({ type: "stages", episodes: { acquire: 1, run: 5, evaluate: 2 } }, 101)
  status.take({ type: "tokens", count: 3000 }, 105)
  for (const reward of [1, 0, 0, null]) status.take({ type: "episode", reward }, 110)
  expect(status.line(120)).toBe("step 1/2 | reward 0.33 | acquire 1 run 5 evaluate 2 | 150 tokens/s | 3 min left")
})

it("keeps only the tokens of the last half minute, though no line is asked for", () => {
  setFlagsFromString("--expose-gc")
  const collect = runInNewContext("gc")
  const heldBytes = () => collect() ?? process.memoryUsage().heapUsed
  const status = new Status()
  status.take({ type: "phase", name: "serving", total: 1 }, 0)
  const before = heldBytes()
  for (let turn = 1; turn <= 500_000; turn++) status.take({ type: "tokens", count: 10 }, turn / 2)
  expect(heldBytes() - before).toBeLessThan(2 ** 21)
  expect(status.line(250_000)).toContain("| 20 tokens/s |")
})

it("drops a download's last line when the next phase begins", () => {
  const status = new Status()
  status.take({ type: "phase", name: "loading" }, 0)
  status.take({ type: "detail", text: "90%" }, 1)
  expect(status.line(1)).toBe("loading: 90%")
  status.take({ type: "phase", name: "saving" }, 2)
  expect(status.line(2)).toBe("saving")
})

it("keeps a server's text from steering the terminal", () => {
  expect(plainText("a\x1b[2J\rb\n")).toBe("a\uFFFD[2J\uFFFDb\n")
})
