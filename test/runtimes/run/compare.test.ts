import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { pairedInterval } from "../../../core/run/intervals.ts"
import { compare } from "../../../runtimes/cli/compare.ts"
import { evalRows, table } from "../../../runtimes/cli/report.ts"
import { compareJob } from "../../../runtimes/compare/job.ts"
import { folderWith, root } from "../../support/machine.ts"
import { evaluated, noticing, printed } from "../../support/stored.ts"

const RELEASED = join(root, "test/stored/eval-1")

const taskWith = (numbers, more = {}) => ({
  name: "t",
  dataset: numbers.map((n) => ({ n })),
  instruction: "{{n}}",
  evaluators: [{ type: "answer", equals: "yes" }],
  ...more,
})
const rightOn =
  (...numbers) =>
  ({ messages }) =>
    numbers.includes(Number(messages[0].content)) ? "yes" : "no"
const compared = (...given) => noticing(compareJob(...given))

it("eval says how often tasks pass, and which teach nothing", async () => {
  let asked = 0
  const model = (body) => (body.messages[0].content === "2" ? ["yes", "no"][asked++ % 2] : rightOn(0)(body))
  const summary = await evaluated(taskWith([0, 1, 2]), model, { samples: 2 })
  expect(JSON.parse(readFileSync(join(summary.run, "summary.json"), "utf8"))).toEqual(summary)
  expect(table(evalRows(summary)).split("\n")).toEqual([
    "Mean reward         0.50 (95% interval 0.13 to 0.87)",
    "pass@1              0.50 (95% interval 0.13 to 0.87)",
    "pass@2 (any of 2)   0.67 (95% interval 0.21 to 0.94)",
    "pass^2 (all of 2)   0.33 (95% interval 0.06 to 0.79)",
    "Tasks               3",
    "Teach nothing       2 of 3 tasks, whose rewards never differed",
    "  always pass       1 task: t/0",
    "  never pass        1 task: t/1",
    "Episodes            6: 6 answered",
  ])
})

it("pairs tasks, and keeps faults and tasks of one run out of the difference", async () => {
  const failing = (body) => (body.messages[0].content === "4" ? null : rightOn(0, 2, 3, 5)(body))
  const [before, after] = await Promise.all([
    evaluated(taskWith([0, 1, 2, 3, 4]), rightOn(0, 1, 4)),
    evaluated(taskWith([0, 1, 2, 3, 4, 5]), failing),
  ])
  expect(await compared(before.run, after.run)).toMatchObject({
    tasks: 4,
    before: { run: before.run, step: null, mean: 0.5, only: [], unscored: [], faults: { engine: 0 } },
    after: { mean: 0.75, only: ["t/5"], unscored: ["t/4"], faults: { engine: 1 } },
    difference: pairedInterval([
      [1, 1],
      [1, 0],
      [0, 1],
      [0, 1],
    ]),
    better: [{ task: "t/2", before: 0, after: 1 }, { task: "t/3" }],
    worse: [{ task: "t/1", before: 1, after: 0 }],
    otherPrompts: [],
  })
  const text = await printed(compare, [before.run, after.run])
  expect(text).toMatch(/^Difference +\+0.25 \(95% interval -0.55 to \+0.88\): could be chance$/m)
  expect(text).toMatch(/faults, not scored +1 engine\n[^$]*better +2 tasks: t\/2 \(\+1.00\), t\/3/)
})

it("warns of what makes the pairing unfair, and of nothing else", async () => {
  const { run } = await evaluated(taskWith([0, 1, 2]), rightOn(0))
  const against = async (task, options) => compared(run, (await evaluated(task, rightOn(1), options)).run)
  expect((await against(taskWith([0, 1, 2]), { seed: 5, samples: 2, model: "other" })).notices).toEqual([])
  expect(await against(taskWith([0, 2, 1]))).toMatchObject({
    otherPrompts: ["t/1", "t/2"],
    notices: [expect.stringMatching(/2 have another prompt.*t\/1/), expect.stringMatching(/other rows/)],
  })
  const stricter = await against(taskWith([0, 1, 2], { limits: { turns: 1 } }), { sampling: { temperature: 0 } })
  expect(stricter.warnings).toEqual([
    expect.stringMatching(/limits/),
    "The runs were sampled with temperature 1 and 0.",
  ])
})

/** A training run whose held-out task `t/N` is right from step N on. Step 3 was being measured when it stopped. */
function trainingRun() {
  const manifest = { ...JSON.parse(readFileSync(join(RELEASED, "run.json"), "utf8")), command: "train", tasks: "t" }
  const episode = (step, n, split, reward) => ({
    task: `t/${n}`,
    step,
    split,
    reward,
    fault: null,
    stop: "answered",
    messages: [],
  })
  const lines = (all) => all.map((line) => `${JSON.stringify(line)}\n`).join("")
  const measured = (step) => [0, 1, 2, 3].map((n) => episode(step, n, "heldOut", Number(n <= step)))
  return folderWith({
    "run.json": JSON.stringify(manifest),
    "held-out.jsonl": lines([0, 1, 2].map((step) => ({ step }))),
    "episodes.jsonl": lines([0, 1, 2, 3].flatMap((step) => [...measured(step), episode(step, 9, "train", 1)])),
  })
}

it("takes a training run's last held-out step, or those that are asked for", async () => {
  const [run, other] = [trainingRun(), trainingRun()]
  const steps = ({ before, after, difference, tasks }) => [before.step, after.step, difference.mean, tasks]
  expect(steps(await compared(run, other))).toEqual([2, 2, 0, 4])
  expect(steps(JSON.parse(await printed(compare, [run], { json: "true" })))).toEqual([0, 2, 0.5, 4])
  expect(steps(await compared(run, run, { beforeStep: 2, afterStep: 1 }))).toEqual([2, 1, -0.25, 4])
  await expect(compared(run, run, { afterStep: 3 })).rejects.toThrow(
    /no held-out score at step 3. It has those of 0, 1, 2/,
  )
  await expect(printed(compare, [run], { "after-step": "-1" })).rejects.toThrow(/--after-step: must be/)
  rmSync(join(run, "held-out.jsonl"))
  await expect(compared(run, other)).rejects.toThrow(/has no held-out score. Run `tiltyard eval`/)
})

it("reads a released run, and one that was cut off", async () => {
  const cut = folderWith()
  cpSync(RELEASED, cut, { recursive: true })
  const [first, second] = readFileSync(join(cut, "episodes.jsonl"), "utf8").split("\n")
  writeFileSync(join(cut, "episodes.jsonl"), `${first}\n${second.slice(0, 50)}`)
  const { tasks, before, notices } = await compared(RELEASED, cut)
  expect([tasks, before.only[0]]).toEqual([1, "task/1"])
  expect(notices).toContain(`Warning: ${cut} has not finished, and the episodes that end first are no fair sample.`)
})

it("refuses what cannot be compared", async () => {
  await expect(compared(RELEASED, RELEASED)).rejects.toThrow(/with itself/)
  await expect(compared(folderWith(), RELEASED)).rejects.toThrow(/is not a run/)
  await expect(compared(RELEASED, trainingRun())).rejects.toThrow(
    /No task is scored in both.*of task, and the other of t/,
  )
  await expect(compared(RELEASED, trainingRun(), { beforeStep: 0 })).rejects.toThrow(/has no steps/)
})
