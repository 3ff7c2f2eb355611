/** The command line, as a user meets it. The engine is a mock of a chat API; servers and sandboxes are real. */
import { appendFileSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { jsonLines, summaryOf, tiltyard } from "../support/cli.ts"
import { chatApi, jsonApi, remoteMcp } from "../support/http.ts"
import { folderWith } from "../support/machine.ts"

const TASK = `
dataset: rows.jsonl
instruction: Say {{word}}.
evaluators:
  - { type: answer, equals: "{{word}}" }
`
const project = (files = {}) =>
  folderWith({ "task.yaml": TASK, "rows.jsonl": '{"word": "yes"}\n{"word": "no"}\n', ...files })

const evalWith = ({ url }, cwd, more = [], env = {}) =>
  tiltyard(["eval", "task.yaml", "--engine", "openai", "--engine-url", url, "--model", "m", ...more], { cwd, env })

it("eval prints results alone on standard output, and export gives its episodes in the public shape", async () => {
  const cwd = project()
  const summary = await summaryOf(evalWith(await chatApi(["yes"]), cwd, ["--samples", "3", "--json"]))
  expect(summary).toMatchObject({ mean: 0.5, tasks: 2, episodes: 6, stops: { answered: 6 } })
  expect(JSON.parse(readFileSync(join(summary.run, "run.json"), "utf8"))).toMatchObject({ formatVersion: 1 })

  const episodes = jsonLines((await tiltyard(["export", summary.run])).stdout)
  expect(episodes).toHaveLength(6)
  expect(episodes.find(({ id }) => id === "0:task/1:0")).toEqual({
    id: "0:task/1:0",
    task: "task/1",
    group: "0:task/1",
    step: 0,
    split: "train",
    reward: 0,
    verdicts: [{ evaluator: "answer", score: 0, reason: 'expected "no", got "yes"' }],
    stop: "answered",
    fault: null,
    messages: [
      { role: "user", content: "Say no." },
      { role: "assistant", content: "yes" },
    ],
    sequences: [],
  })
})

it("doctor says what works and what it enforces, and how to mend what does not", async () => {
  const env = { DOCKER_HOST: `unix://${folderWith()}/none` }
  const { sandboxes } = await summaryOf(tiltyard(["doctor", "--json"], { env }))
  expect(sandboxes.find(({ kind }) => kind === "process")).toMatchObject({
    works: true,
    confines: false,
    limits: { disk: "polling" },
  })
  expect((await tiltyard(["doctor"], { env })).stdout).toMatch(
    /docker: does not work\n.*\/none.*\n +To mend: .*DOCKER_HOST/,
  )
})

it("a sandbox that runs no image warns of one, and refuses to withhold from it", async () => {
  const api = await chatApi(["yes"])
  const on = (sandbox) =>
    evalWith(api, project({ "task.yaml": `${TASK}sandbox: ${sandbox}` }), ["--sandbox", "process"])
  expect(await on("{ image: some/image }")).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/process runs no image/),
  })
  expect(await on("{ withhold: [/tests] }")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/sandbox.withhold names paths/),
  })
})

it("flags win over a config file", async () => {
  const api = await chatApi(["yes"])
  const cwd = project({ "settings.yaml": "samples: 2\nsampling: { temperature: 0.3, maxTokens: 9 }" })
  const { stdout } = await evalWith(api, cwd, ["--config", "settings.yaml", "--max-tokens", "7"])
  expect(api.requests.map(({ body }) => [body.temperature, body.max_tokens])).toEqual(Array(4).fill([0.3, 7]))
  expect(stdout).toMatch(/Mean reward +0.50 \(95% interval 0.09 to 0.91\)/)
})

it("a secret from .env reaches its server, and neither the model, the run nor the log", async () => {
  const [{ url, calls }, api] = [await remoteMcp(), await chatApi([["send", "{}"], "yes"])]
  const server = `mcpServers: { remote: { url: "${url}", shared: true, headers: { Authorization: "Bearer \${KEY}" } } }`
  const cwd = project({ "task.yaml": TASK + server, ".env": "KEY=hunter2hunter2" })
  const { stdout, stderr } = await evalWith(api, cwd, ["--out", "run"])
  const stored = readdirSync(join(cwd, "run")).map((file) => readFileSync(join(cwd, "run", file), "utf8"))
  expect(calls).toEqual(["send", "send"])
  expect(stored.join()).toContain("sent with Bearer [secret]")
  expect(JSON.stringify([stdout, stderr, stored, api.requests])).not.toContain("hunter2")
  expect(JSON.parse(readFileSync(join(cwd, "run/run.json"), "utf8")).isolation.sharedServers).toEqual(["remote"])
})

it("exits with 1, and names the cause, when most episodes fault", async () => {
  const { code, stdout, stderr } = await evalWith(await jsonApi(() => [404, { error: "no such model" }]), project())
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" })
  expect(stderr).toMatch(/2 of the last 2 episodes were faults, most often of the engine:\n.*no such model/)
})

it.for([
  [["eval", "typo.yaml"], /^typo.yaml:2: unknown key "evaluator". Did you mean "evaluators"\?/m],
  [["eval", "absent.yaml"], /absent.yaml: no such file/],
  [["eval"], /TASKS is missing/],
  [["train", "--step", "1"], /Did you mean "--steps"\?/],
  [["train", "--steps", "many"], /--steps: .*expected number/],
  [["train", "task.yaml", "--config", "typo.yaml"], /typo.yaml:1: unknown key "instruction"/],
  [["train", "task.yaml", "--out", "."], /is not empty, and a run overwrites nothing/],
  [["train", "task.yaml", "--engine", "openai"], /openai takes no new weights/],
  [["eval", "task.yaml", "--sandbox", "bubblewarp"], /Did you mean "bubblewrap"\?/],
  [["eval", "task.yaml", "--model", "./nowhere"], /not a model's folder/],
  [["serve", "task.yaml", "--out", "."], /is not empty, and a run overwrites nothing/],
  [["export", "."], /is not a run/],
  [["trian"], /Did you mean "train"\?/],
])("%j exits with 2, before any work", async ([args, message]) => {
  const cwd = project({ "typo.yaml": "instruction: Hello\nevaluator: []" })
  const { code, stdout, stderr } = await tiltyard(args, { cwd })
  expect(stderr).toMatch(message)
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" })
  expect(readdirSync(cwd)).not.toContain("runs")
})

it("falls back to plain processes, with a warning, where bubblewrap does not work", async () => {
  const bin = folderWith({ bwrap: "#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1" })
  const [api, env] = [await chatApi(["yes"]), { PATH: `${bin}:${process.env.PATH}` }]
  const cwd = project()
  const { code, stderr } = await evalWith(api, cwd, ["--out", "run"], env)
  expect(code).toBe(0)
  expect(stderr.match(/^Warning: episodes run unconfined.*$/gm)).toHaveLength(1)
  expect(JSON.parse(readFileSync(join(cwd, "run/run.json"), "utf8")).isolation).toMatchObject({ confined: false })
  expect((await evalWith(api, cwd, ["--sandbox", "bubblewrap"], env)).code).toBe(1)
})

describe("export", () => {
  const run = (formatVersion = 1) =>
    folderWith({ "run.json": JSON.stringify({ formatVersion }), "episodes.jsonl": '{"id":"é","sequences":[]}\n' })

  it("reads a run that was killed in the middle of a line", async () => {
    const folder = run()
    appendFileSync(join(folder, "episodes.jsonl"), '{"id":')
    const { code, stdout, stderr } = await tiltyard(["export", folder])
    expect({ code, stdout }).toEqual({ code: 0, stdout: '{"id":"é","sequences":[]}\n' })
    expect(stderr).toMatch(/left out the unfinished last line/)
  })

  it("refuses a format that is newer than it", async () => {
    expect(await tiltyard(["export", run(2)])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/format 2. Upgrade/),
    })
  })
})
