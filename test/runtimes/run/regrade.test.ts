/** `regrade` on real runs' folders. The model is a mock of a chat API. */
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { regrade } from "../../../runtimes/cli/regrade.ts"
import { compareJob } from "../../../runtimes/compare/job.ts"
import { exportRun, Unavailable } from "../../../runtimes/index.ts"
import { regradeJob } from "../../../runtimes/regrade/job.ts"
import { contentsOf as digestOf } from "../../../runtimes/run/evaluators-files.ts"
import { readLog, tiltyard } from "../../support/cli.ts"
import { folderWith, root } from "../../support/machine.ts"
import { evaluated, noticing, printed } from "../../support/stored.ts"

vi.setConfig({ testTimeout: 120_000 })

const ROWS = [
  { n: 1, right: "1" },
  { n: 2, right: "two" },
]
const ANSWER = { type: "answer", equals: "{{right}}" }
const COMMAND = { type: "command", name: "grep", run: ["grep", "-q", "{{n}}"] }

const taskWith = (evaluators, more = {}) => ({ name: "t", dataset: ROWS, instruction: "{{n}}", evaluators, ...more })
const echo = ({ messages }) => messages[0].content
const fresh = () => join(folderWith(), "new")
const regraded = (run, tasks, options = {}) => noticing(regradeJob(run, { tasks, out: fresh(), ...options }))
const episodesOf = (run) => readLog(run, "episodes").sort((a, b) => a.id.localeCompare(b.id))
const rewardsOf = ({ run }) => episodesOf(run).map(({ reward }) => reward)
const manifestOf = (run) => JSON.parse(readFileSync(join(run, "run.json"), "utf8"))
const contentsOf = (run) => readdirSync(run).map((name) => [name, readFileSync(join(run, name), "utf8")])

function rewrite(run, name, change) {
  const file = join(run, name)
  const values = name.endsWith("l") ? readLog(run, name.replace(".jsonl", "")) : [manifestOf(run)]
  writeFileSync(file, values.map((value) => `${JSON.stringify(change(value))}\n`).join(""))
}

/** As a release stored it. */
function aged(run) {
  rewrite(run, "run.json", ({ scoredBy: _, source: __, ...manifest }) => manifest)
  rewrite(run, "episodes.jsonl", ({ trace: _, toolset: __, ...episode }) => episode)
  return run
}

it("scores with the task file as it is now, into a run that opens, and leaves the old one alone", async () => {
  const file = join(folderWith(), "task.json")
  const save = (task) => writeFileSync(file, JSON.stringify(task))
  save(taskWith([ANSWER, COMMAND]))
  const { run } = await evaluated(file, echo, { samples: 2 })
  const [before, out] = [contentsOf(run), fresh()]
  // The mended answer is no concern of the command, and a server that cannot start shows that none is started.
  save(
    taskWith([ANSWER, COMMAND], { dataset: [ROWS[0], { n: 2, right: "2" }], mcpServers: { x: { command: "false" } } }),
  )
  const { code, stdout } = await tiltyard(["regrade", run, "--out", out], { runtime: "bun" })
  expect(code).toBe(0)
  expect(stdout).toMatch(
    /^Mean reward +1.00[^$]*^Rewards +2 raised, 2 unchanged\nVerdicts given anew +4 by answer\nVerdicts kept +4 by grep/m,
  )
  expect(contentsOf(run)).toEqual(before)
  expect(manifestOf(out)).toMatchObject({ command: "eval", regraded: { from: run }, settings: { model: "m", out } })
  expect(JSON.parse(readFileSync(join(out, "summary.json"), "utf8"))).toMatchObject({
    mean: 1,
    usage: {},
    pass: [{ k: 1 }, { k: 2 }],
  })
  expect(readLog(out, "toolsets")).toEqual(readLog(run, "toolsets"))
  expect(await Array.fromAsync(exportRun(out))).toHaveLength(4)
  expect(await noticing(compareJob(run, out))).toMatchObject({ difference: { mean: 0.5 }, better: [{ task: "t/1" }] })
  await expect(evaluated(file, echo, { out, resume: true })).rejects.toThrow(/was made by `regrade`/)
  await expect(regraded(run, file, { out })).rejects.toThrow(/overwrites nothing.$/)
  await expect(regraded(run, file, { sandbox: "proces" })).rejects.toThrow(/Did you mean "process"/)
  await expect(regraded(run, file, { out: join(run, "inner") })).rejects.toThrow(/is inside/)
  expect((await regraded(out)).kept).toEqual({ grep: 4 })
})

it("keeps the verdict of an evaluator that needs the environment, weighs it anew, and refuses a change by name", async () => {
  const { run } = await evaluated(taskWith([ANSWER, COMMAND]), echo)
  const weighed = await regraded(run, taskWith([{ ...COMMAND, name: "found", weight: 3 }, ANSWER]))
  expect(rewardsOf(weighed)).toEqual([1, 0.75])
  expect((await noticing(compareJob(run, weighed.run))).warnings).toContainEqual(
    expect.stringMatching(/scored differently, by "grep", "found"\./),
  )

  const out = fresh()
  const changed = taskWith([ANSWER, { ...COMMAND, run: ["false"] }])
  await expect(regraded(run, changed, { out })).rejects.toThrow(
    /"grep" \(evaluators\[1\]\) needs the live environment, and it has changed.*--keep grep/,
  )
  await expect(regraded(run, taskWith([ANSWER, COMMAND, { type: "command", run: ["true"] }]))).rejects.toThrow(
    /"command".*is new/,
  )
  await expect(regraded(run, changed, { keep: ["grep", "anwser"] })).rejects.toThrow(/Did you mean "answer"/)
  expect(existsSync(out)).toBe(false)
  expect(rewardsOf(await regraded(run, changed, { keep: ["grep"] }))).toEqual([1, 0])
})

it("sees a change in the rows or the files that such an evaluator reads, and stores none of them", async () => {
  const command = {
    type: "command",
    run: [
      "sh",
      "-c",
      "sh '{{taskdir}}/check.sh'",
      "{{taskdir}}/tests/{{n}}",
      "{{taskdir}}/",
      "{{right}}",
      "hunter2hunter2",
    ],
    files: "hidden/{{n}}",
  }
  const task = JSON.stringify(taskWith([command]))
  const files = { "task.json": task, "check.sh": "true", "tests/2/a": "", "hidden/1/a": "a", "hidden/2/a": "a" }
  const { run } = await evaluated(join(folderWith(files), "task.json"), echo)
  expect(JSON.stringify(manifestOf(run))).not.toMatch(/hunter2|\btwo\b/)
  const moved = (changes) => regraded(run, join(folderWith({ ...files, ...changes }), "task.json"))
  expect((await moved({ other: "", "tests/2/__pycache__/a": "" })).kept).toEqual({ command: 2 })
  for (const changes of [
    { "check.sh": "false" },
    { "tests/2/a": "b" },
    { "hidden/1/b": "b" },
    { "hidden/2/a": "b" },
    { "task.json": files["task.json"].replace("two", "2") },
  ]) {
    await expect(moved(changes)).rejects.toThrow(/has changed/)
  }
})

it("comes to the end of a folder whose links go round", () => {
  const folder = folderWith()
  for (const name of ["a", "b"]) symlinkSync(".", join(folder, name))
  expect(Object.fromEntries(digestOf(folder))).toEqual({ a: null, b: null })
})

it("gives no function the verdict of another from the same factory", async () => {
  const is = (n) => ({ type: "function", name: `is ${n}`, run: ({ state, row }) => !state.n && row.n === n })
  const { run } = await evaluated(taskWith([is(1), is(2)]), echo)
  expect(rewardsOf(await regraded(run, taskWith([is(2)])))).toEqual([0, 1])
  await expect(regraded(run, taskWith([is(1), is(2), is(3)]))).rejects.toThrow(/"is 3".*is new/)
})

it("warns of an unchanged evaluator that scores otherwise", async () => {
  let isThere = true
  const task = (answer) => taskWith([answer, { type: "function", name: "outside", run: () => isThere }])
  const { run } = await evaluated(task(ANSWER), echo)
  isThere = false
  expect((await regraded(run, task({ ...ANSWER, equals: "{{n}}" }))).notices).toEqual([
    expect.stringMatching(/"outside" changed 2 of its verdicts.*--keep outside/),
  ])
})

it("leaves compare to tell how episodes were played from how they are scored", async () => {
  const [lenient, reworded] = [[{ ...ANSWER, equals: "{{n}}" }], { instruction: "{{n}}!" }]
  const [first, second] = await Promise.all([
    evaluated(taskWith([ANSWER]), echo),
    evaluated(taskWith(lenient, reworded), echo),
  ])
  const { run } = await regraded(first.run, taskWith(lenient, reworded))
  const warnings = async (...runs) => (await noticing(compareJob(...runs))).warnings.join("\n")
  expect(await warnings(first.run, run)).toMatch(/^The runs were scored differently, by "answer"[^\n]*$/)
  expect(await warnings(run, second.run)).toMatch(/2 have another prompt.*\n.*another instruction[^\n]*$/)
  const termed = await regraded(run, taskWith(lenient, { terms: [{ type: "unfinished", amount: -1 }] }))
  expect(await warnings(run, termed.run)).toMatch(/^The runs were scored differently, by their terms/)
})

it("finds out which functions need the environment, even if they hide it", async () => {
  const hooks = { prepare: ({ state, row }) => Object.assign(state, { n: row.n }) }
  const live = [
    ({ state }) => ({ score: state.n / 2, reward: state.n * 10 }),
    (context) =>
      context.exec(["true"]).then(
        () => true,
        () => false,
      ),
    (context) => context.workdir.startsWith("/"),
  ]
  const task = (weight, ...more) =>
    taskWith([{ type: "function", run: live[0], weight }, ...live.slice(1), ...more], { hooks, files: { a: "" } })
  const { run } = await evaluated(task(0), echo)
  const again = await regraded(
    run,
    task(1, ({ answer }) => answer === "2"),
  )
  expect(again).toMatchObject({ kept: { function: 6 }, ran: { function: 2 } })
  expect(rewardsOf(again)).toEqual([2.5 / 4 + 9.5, 1 + 19])

  const out = fresh()
  const sometimes = async ({ answer, readFile }) => answer === "1" || (await readFile("a").catch(() => "")) === ""
  await expect(regraded(run, task(0, sometimes), { out })).rejects.toThrow(
    /evaluators\[3\]\) needs the live environment/,
  )
  expect(existsSync(out)).toBe(false)
})

it("finds the same out of Python functions", async () => {
  const source = (right) => `
def check(context): return context.answer == "${right}"
def looks(context):
    try: return context.state == {}
    except Exception: return False`
  const evaluators = ["check", "looks"].map((name) => ({ type: "function", name, run: `score.py#${name}`, workers: 1 }))
  const folder = folderWith({ "task.json": JSON.stringify(taskWith(evaluators)), "score.py": source(1) })
  const { run } = await evaluated(join(folder, "task.json"), echo)
  writeFileSync(join(folder, "score.py"), source(2))
  await expect(regraded(run)).rejects.toThrow(/"looks".*has changed/)
  expect(rewardsOf(await regraded(run, undefined, { keep: ["looks"] }))).toEqual([0, 1])
})

it("scores a fault only if it was an evaluator's that now runs, and makes no score of a new one", async () => {
  const down =
    (n) =>
    ({ row }) => {
      if (n.includes(row.n)) throw new Unavailable("the judge is down")
      return true
    }
  const task = (...evaluators) => taskWith(evaluators, { dataset: [1, 2, 3, 4, 5].map((n) => ({ n })) })
  const { run } = await evaluated(task(down([1])), (body) => (echo(body) === "2" ? null : "it"))
  const again = await regraded(run, task(down([3])))
  expect(episodesOf(again.run).map(({ reward, stop, fault }) => [reward, stop, fault?.by])).toEqual([
    [1, "answered", undefined],
    [null, "fault", "engine"],
    [null, "fault", "evaluator"],
    [1, "answered", undefined],
    [1, "answered", undefined],
  ])
  expect(again).toMatchObject({
    changes: { mended: 1, faulted: 1, unchanged: 2 },
    notices: ["t/2: a fault of the evaluator, so no reward: the judge is down"],
  })
  expect(rewardsOf(await regraded(again.run, task(down([]))))).toEqual([1, null, 1, 1, 1])
  expect(rewardsOf(await regraded(run, task(down([])), { keep: ["function"] }))).toEqual([null, null, 1, 1, 1])
  await expect(regraded(run, task(down([3, 4, 5])))).rejects.toThrow(/3 of the last 4 episodes were faults/)
  expect(
    (
      await regraded(
        run,
        task(() => null.it),
      )
    ).notices[0],
  ).toMatch(/scored 0, because the evaluator "function" threw/)
})

it("refuses tasks that are not those that were played", async () => {
  const more = { files: { a: "{{right}}" }, instruction: "{{n}} in {{workdir}}/a" }
  const { run } = await evaluated(taskWith([ANSWER], more), echo)
  const onRows = (dataset) => regraded(run, taskWith([ANSWER], { ...more, dataset }))
  expect((await onRows(ROWS.map((row) => ({ ...row, note: "new" })))).changes.unchanged).toBe(2)
  await expect(onRows(ROWS.map((row) => ({ ...row, n: 3 - row.n })))).rejects.toThrow(/t\/\d had another instruction/)
  await expect(onRows(ROWS.map((row) => ({ ...row, right: "x" })))).rejects.toThrow(
    /other rows filled into their files/,
  )
  await expect(regraded(run, taskWith([ANSWER], { name: "u" }))).rejects.toThrow(/is a run of t, not of u/)
  await expect(regraded(run)).rejects.toThrow(/does not say where its tasks are/)
})

it("takes a training run's figures anew, with the terms that depend on the group", async () => {
  const tools = [{ name: "look", description: "", run: () => "seen" }]
  let asked = 0
  const look = { content: "", tool_calls: [{ id: "c", type: "function", function: { name: "look", arguments: "{}" } }] }
  const model = (body) => (body.messages.length === 1 && echo(body) === "1" && asked++ === 0 ? look : echo(body))
  const task = (more) => taskWith([ANSWER], { dataset: [ROWS[0]], heldOut: [ROWS[1]], tools, ...more })
  const { run } = await evaluated(task(), model, { samples: 4 })
  rewrite(run, "run.json", (manifest) => ({ ...manifest, command: "train" }))
  writeFileSync(join(run, "steps.jsonl"), '{"step":0,"reward":1,"faults":0,"loss":0.5}\n')
  writeFileSync(join(run, "held-out.jsonl"), '{"step":0,"mean":0}\n')

  const terms = [
    { type: "curiosity", amount: 1, below: 0.75 },
    { type: "tool_used", tool: "lok", amount: 1 },
  ]
  const again = await regraded(run, task({ terms, heldOut: [{ n: 2, right: "2" }] }))
  expect(rewardsOf(again).sort()).toEqual([1, 1, 1, 1, 1, 1, 1, 1.5])
  expect(readLog(again.run, "steps")).toEqual([{ step: 0, reward: 1.125, faults: 0, loss: 0.5 }])
  expect(readLog(again.run, "held-out")).toMatchObject([{ step: 0, mean: 1 }])
  expect(again.notices).toEqual(['Warning: a term names the tool "lok", which no episode called.'])
})

it("knows which evaluators each episode of a resumed run had", async () => {
  const { run } = await evaluated(taskWith([COMMAND]), echo)
  const other = {
    ...manifestOf(run),
    scoredBy: { ...manifestOf(run).scoredBy, evaluators: [{ name: "grep", digest: "other" }] },
  }
  const resumed = (first, last) =>
    rewrite(run, "run.json", () => ({ ...last, startedAt: "2999-01-01", earlier: [first] }))
  const own = manifestOf(run)
  resumed(own, other)
  expect((await regraded(run, taskWith([COMMAND]))).kept).toEqual({ grep: 2 })
  resumed(other, own)
  await expect(regraded(run, taskWith([COMMAND]))).rejects.toThrow(/has changed/)
})

it("regrades a released run, and refuses what that does not say", async () => {
  const released = folderWith()
  cpSync(join(root, "test/stored/eval-1"), released, { recursive: true })
  const stored = episodesOf(released)
  const dataset = stored.map((_, n) => ({ n }))
  const file = (equals) =>
    join(
      folderWith({
        "task.json": JSON.stringify({ dataset, instruction: "{{n}}", evaluators: [{ type: "answer", equals }] }),
      }),
      "task.json",
    )
  expect(episodesOf((await regraded(released, file("even"))).run)).toEqual(stored)
  const { run } = JSON.parse(await printed(regrade, [released, file("odd")], { out: fresh(), json: "true" }))
  expect(rewardsOf({ run })).toEqual(stored.map(({ reward }) => 1 - reward))

  const tools = [{ name: "look", description: "", run: () => "Error: or is it?" }]
  const look = { content: "", tool_calls: [{ id: "c", type: "function", function: { name: "look", arguments: "{}" } }] }
  const task = (terms) => taskWith([({ state }) => ({ score: Number(!state.n), reward: 5 })], { tools, terms })
  const old = aged((await evaluated(task(), ({ messages }) => (messages.length === 1 ? look : "done"))).run)
  await expect(regraded(old, task())).rejects.toThrow(/too old to say what it was then.*--keep function/)
  const withTerm = (type) => regraded(old, task([{ type, amount: 1 }]), { keep: ["function"] })
  expect(rewardsOf(await withTerm("per_call"))).toEqual([6, 6])
  await expect(withTerm("tool_used")).rejects.toThrow(/too old to say whether a call/)
})
