/** `eval --resume`, through the command line. The engine is a mock of a chat API. */
import { appendFileSync, cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { jsonLines, readLog, runtimes, start, summaryOf, tiltyard } from "../../support/cli.ts"
import { jsonApi } from "../../support/http.ts"
import { folderWith, needs, root } from "../../support/machine.ts"

const ROWS = Array.from({ length: 40 }, (_, n) => `{"n": ${n}, "data_source": "${n % 4 ? "rest" : "fourth"}"}\n`).join(
  "",
)
const TASK = 'dataset: rows.jsonl\ninstruction: "{{n}}"\nevaluators: [{ type: answer, equals: even }]'

/** `trouble(n)` may give another reply for a row. */
async function project(trouble = () => undefined) {
  const cwd = folderWith({ "task.yaml": TASK, "rows.jsonl": ROWS })
  const asked = []
  const { url } = await jsonApi(({ body }) => {
    const n = Number(body.messages[0].content)
    asked.push(n)
    return trouble(n) ?? { choices: [{ message: { content: n % 2 ? "odd" : "even" } }] }
  })
  const engine = ["--engine", "openai", "--engine-url", url, "--model", "m", "--sandbox", "process"]
  const args = (...more) => ["eval", "task.yaml", "--json", ...engine, ...more]
  return { cwd, asked, args, run: join(cwd, "run"), again: (...more) => tiltyard(args("--resume", ...more), { cwd }) }
}

async function stuckAtRow25(runtime = "node") {
  let stuck = true
  const made = await project((n) => (stuck && n >= 25 ? new Promise(() => {}) : undefined))
  const first = start([...runtimes[runtime], ...made.args("--out", "run")], { cwd: made.cwd })
  await expect.poll(() => made.asked.length === 40 && readLog(made.run, "episodes").length).toBe(25)
  stuck = false
  made.asked.length = 0
  return { ...made, first }
}

it.for([
  ["SIGKILL", "node"],
  ["SIGTERM", "bun"],
  ["SIGKILL", "deno"],
])("after %s on %s, plays only what is missing", async ([signal, runtime]) => {
  const { first, asked, run, cwd, args } = await stuckAtRow25(runtime)
  process.kill(first.pid, signal)
  expect((await first.done).stderr.includes(`add --resume --out ${run}`)).toBe(signal === "SIGTERM")
  appendFileSync(join(run, "episodes.jsonl"), '{"id":"torn')

  const summary = await summaryOf(tiltyard(args("--resume", "--out", "run"), { cwd, runtime }))
  expect(summary).toMatchObject({ mean: 0.5, episodes: 40, stops: { answered: 40 } })
  expect(summary.sources).toMatchObject([
    { name: "fourth", tasks: 10, mean: 1 },
    { name: "rest", tasks: 30, mean: expect.closeTo(1 / 3) },
  ])
  expect(asked.sort()).toEqual(Array.from({ length: 15 }, (_, at) => 25 + at))
  const ids = jsonLines((await tiltyard(["export", run])).stdout).map(({ id }) => id)
  expect([ids.length, new Set(ids).size]).toEqual([40, 40])
  if (signal === "SIGTERM") expect(readLog(run, "abandoned/episodes")).toHaveLength(15)
})

it("leaves a run alone that is still alive", async () => {
  const { again, run } = await stuckAtRow25()
  expect(await again("--out", "run")).toMatchObject({ code: 2, stderr: expect.stringMatching(/still alive/) })
  expect(readLog(run, "episodes")).toHaveLength(25)
})

it("finishes a rewind that was itself killed", async () => {
  const { again, run } = await project()
  await again("--out", "run")
  const whole = readFileSync(join(run, "episodes.jsonl"), "utf8")
  const cut = whole.indexOf("\n", 1000) + 1
  writeFileSync(join(run, `episodes.jsonl.from-${cut}`), whole.slice(cut))
  writeFileSync(join(run, "episodes.jsonl"), whole.slice(0, cut + 500))
  expect(await summaryOf(again("--out", "run"))).toMatchObject({ episodes: 40 })
  expect(readFileSync(join(run, "episodes.jsonl"), "utf8")).toBe(whole)
})

it("plays faults again, and is not stopped by rows that always fault", async () => {
  let broken = (n) => n % 5 < 2
  const { args, cwd, again } = await project((n) => (broken(n) ? [400, {}] : undefined))
  await tiltyard(args(), { cwd })
  expect(await summaryOf(again())).toMatchObject({ episodes: 40, faults: { engine: 16 } })
  broken = () => false
  expect(await summaryOf(again())).toMatchObject({ mean: 0.5, episodes: 40, faults: { engine: 0 } })
  expect(readdirSync(join(cwd, "runs"))).toHaveLength(1)
})

it("refuses what would mix two experiments, and changes nothing", async () => {
  const { cwd, run, args, again } = await project()
  const refusal = async (done) => ((await done).code === 2 ? (await done).stderr : "")
  expect(await refusal(again())).toMatch(/runs\/ has no eval run of task/)
  await again("--out", "run", "--seed", "3")
  const before = readFileSync(join(run, "run.json"), "utf8")
  expect(await refusal(tiltyard(args("--out", "run"), { cwd }))).toMatch(/To go on with that run, add --resume/)
  expect(await refusal(again("--out", "run", "--seed", "4"))).toMatch(/has seed 3, which cannot become 4/)
  expect(await refusal(tiltyard(["train", "task.yaml", "--resume", "--out", "run"], { cwd }))).toMatch(/made by `eval`/)
  writeFileSync(join(cwd, "task.yaml"), TASK.replace("even", "odd"))
  expect(await refusal(again("--out", "run"))).toMatch(/had another instruction/)
  appendFileSync(join(cwd, "rows.jsonl"), '{"n": 41}\n')
  expect(await refusal(again("--out", "run"))).toMatch(/had other rows/)
  expect(readFileSync(join(run, "run.json"), "utf8")).toBe(before)
})

it("goes on with a run of the release before checkpoints", async () => {
  const { run, asked, again } = await project()
  cpSync(join(root, "test/stored/eval-1"), run, { recursive: true })
  expect(await summaryOf(again("--out", "run"))).toMatchObject({ mean: 0.5, episodes: 40 })
  expect(asked).toHaveLength(38)
})

it("stops cleanly on a full disk, and goes on where there is room", async (test) => {
  needs(test, "bubblewrap")
  const { cwd, run, args, again } = await project()
  const small = ["bwrap", "--dev-bind", "/", "/", "--size", "16384", "--tmpfs", join(cwd, "small")]
  const thenCopy = ["sh", "-c", '"$@"; code=$?; cp -r small/run run; exit $code', "sh"]
  const full = await start([...small, ...thenCopy, ...runtimes.node, ...args("--out", "small/run")], { cwd }).done
  expect(full).toMatchObject({ code: 1, stderr: expect.stringMatching(/cannot be written to .*no space left/) })
  expect((await tiltyard(["export", run])).code).toBe(0)
  expect(await summaryOf(again("--out", "run"))).toMatchObject({ mean: 0.5, episodes: 40 })
})
