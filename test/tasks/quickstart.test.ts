/** The quickstart: its rows, and real steps on the real server. test/long takes them with the real model too. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { jsonLines, runtimes, start, summaryOf, tiltyard } from "../support/cli.ts"
import { descendantsOf, folderWith, root, stillRunning } from "../support/machine.ts"
import { expectTwoSteps } from "../support/quickstart.ts"
import { tinyModels } from "../support/tiny-models.ts"

const read = (...path) => jsonLines(readFileSync(join(...path), "utf8"))
const [training, heldOut] = ["rows", "held-out"].map((name) => read(root, `tasks/recipes/quickstart/${name}.jsonl`))

describe("the held-out rows", () => {
  it("are at least 100, with file names that training never shows", () => {
    const stems = (rows) => rows.flatMap(({ file, other }) => [file, other].map((path) => /(\w+)\.\w+$/.exec(path)[1]))
    expect(heldOut.length).toBeGreaterThanOrEqual(100)
    expect(new Set(stems(heldOut)).intersection(new Set(stems(training))).size).toBe(0)
  })

  /** The best score of a policy that tells rows apart only by `sees`, and so makes one `choice` for all that look alike. */
  function ceiling(sees, choice) {
    const best = (alike) =>
      Math.max(
        ...Map.groupBy(alike, choice)
          .values()
          .map(({ length }) => length),
      )
    return [...Map.groupBy(heldOut, sees).values()].reduce((total, alike) => total + best(alike), 0) / heldOut.length
  }

  it("hold a policy that ignores the instruction to 0.6, even if it sees every file", () => {
    const files = ({ from, file, other }) => [`${from}/${file}`, other].sort().join()
    expect(ceiling(files, ({ from, to }) => `${from} ${to}`)).toBeLessThanOrEqual(0.6)
  })

  it("hold a policy that ignores the tool's reply to 0.6", () => {
    const instruction = ({ from, where }) => `${from} ${where}`
    expect(ceiling(instruction, ({ file, to }) => `${file} ${to}`)).toBeLessThanOrEqual(0.6)
  })
})

describe("on a tiny model", () => {
  const { text: model } = tinyModels()

  it("takes two steps that change the weights, on the tokens that were sampled", { timeout: 600_000 }, () =>
    expectTwoSteps({
      ...{ model, heldOutTasks: 4, groups: 2, learningRate: 0.02, warmStart: { steps: 1, batchSize: 1 } },
      // It earns nothing, but the lengths of its turns differ.
      ...{ overlongPenalty: 1, overlongBuffer: 1 },
    }),
  )
})

it("`prepare` fetches the server and the model", { timeout: 600_000 }, async () => {
  const { kinds, model } = await summaryOf(tiltyard(["prepare", "--json"]))
  expect(kinds).toBe(1)
  expect(readdirSync(model)).toContain("model.safetensors")
})

it("leaves no process after Ctrl-C in training", { timeout: 600_000 }, async () => {
  const { pid, output, done } = start([...runtimes.bun, "train"], { cwd: folderWith() })
  await expect.poll(() => output.stderr, { timeout: 590_000 }).toMatch(/warm start 1\//)
  const started = descendantsOf(pid)
  expect(started.map(({ command }) => command).join()).toMatch(/tiltyard\.local.*mcp-server-filesystem/)
  process.kill(-pid, "SIGINT")
  expect((await done).code).toBe(130)
  expect(stillRunning(started)).toEqual([])
})
