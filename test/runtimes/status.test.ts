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
