import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { needs, sharedData } from "../../../support/machine.ts"
import { playPolicies } from "../../../support/recipes.ts"
import { filesWith, load, withVariables } from "../../../support/universe.ts"

const evaluators = [{ func: "json -> get(city)", op: "=", value: "Köln" }]
const task = { question: "Where?", mcp_servers: [{ name: "memory" }], evaluators }
const serversOf = ({ specs }) => specs.map(({ mcpServers }) => Object.keys(mcpServers).join())

describe("MCP-Universe's tasks", () => {
  it("take variables, and leave all other braces as they are", async () => {
    withVariables({ YARD_OWNER: "{{question}}" })
    const question = "Ask {{ YARD_OWNER }} about {{name}} and $\u{7b}HOME}.\n"
    const at = filesWith({ "a.json": { ...task, question, output_format: { city: "<É>" }, unknown: 1 } })
    const { specs } = await load(at("a.json"), { servers: at("server_list.json") })
    expect(specs[0].instruction[0].content).toBe(
      'Ask {{question}} about {{name}} and $\u{7b}HOME}.\n\nAnswer with JSON alone, in this format:\n{\n  "city": "<\\u00c9>"\n}',
    )
  })

  it("come from a folder, or from a benchmark with its agent", async () => {
    const benchmark = `
kind: llm
spec: { name: llm-1, type: openai, config: { model_name: gpt-4o } }
---
kind: agent
spec:
  name: agent-1
  type: react
  config: { llm: llm-1, instruction: Be brief., max_iterations: 3, servers: [{ name: files }] }
---
kind: benchmark
spec: { description: Cities, agent: agent-1, tasks: [tasks/b/own.json, tasks/a.json] }`
    const at = filesWith({
      "tasks/a.json": task,
      "tasks/b/own.json": { ...task, use_specified_server: true },
      "tasks/meta.json": { version: 1 },
      "configs/cities.yaml": benchmark,
      "configs/lost.yaml": benchmark.replace("a.json", "c.json"),
    })
    const servers = at("server_list.json")
    const folder = await load(at("tasks"), { servers })
    expect([serversOf(folder), folder.said]).toEqual([["memory", "memory"], [expect.stringMatching(/left out.*meta/)]])
    const listed = await load(at("configs/cities.yaml"), { servers })
    expect(serversOf(listed)).toEqual(["memory", "files"])
    expect(listed.specs[1]).toMatchObject({ limits: { turns: 3 }, instruction: [{ content: "Be brief." }, {}] })
    expect((await load(at("configs/lost.yaml"), { servers })).problem).toMatch(/lost.yaml:12: there is no task/)
  })

  it("warn of a server that is given a folder of the host's", async () => {
    const at = filesWith({
      "a.json": task,
      "list.json": { memory: { stdio: { command: "true", args: ["{{YARD_DIR}}"] } } },
    })
    withVariables({ YARD_DIR: at() })
    const { said } = await load(at("a.json"), { servers: at("list.json") })
    expect(said).toEqual([expect.stringMatching(/YARD_DIR is read-only/)])
  })

  it.each([
    [{ evaluators: [] }, /a.json:8: evaluators.* at least one/],
    [
      { mcp_servers: ["memroy"] },
      /a.json:4: mcp_servers\[0\]: --servers has no server "memroy". Did you mean "memory"/,
    ],
    [{ mcp_servers: ["search"] }, /YARD_SEARCH_KEY is not set.*--online search/s],
    [{ question: "{{YARD_UNSET}}" }, /a.json:2: question: the variable YARD_UNSET is not set/],
    [{ question: "{{YARD_TOKEN}}" }, /named like a secret/],
    [{ question: "{% if x %}" }, /of Jinja, only/],
    [{ prepares: [{ prepare_func: "seed" }] }, /no prepare "seed".*@prepare_func\("seed"\).*exports prepares/],
    [{ cleanups: [{ server: "db", cleanup_func: "drop" }] }, /@cleanup_func\("db", "drop"\)/],
    [
      { cleanups: [{ server: "memory", tool: "t", cleanup_func: "u", cleanup_args: { id: "no $id" } }] },
      /cleanup_args: .*must come first/,
    ],
    [{ mcp_servers: [{ name: "memory", permissions: [{ tool: "t", action: "human_review" }] }] }, /needs a person/],
  ])("are refused with %j", async (change, message) => {
    withVariables({ YARD_TOKEN: "0123456789" })
    const at = filesWith({ "a.json": { ...task, ...change } })
    expect((await load(at("a.json"), { servers: at("server_list.json") })).problem).toMatch(message)
  })
})

describe("MCP-Universe's settings", () => {
  const rows = [{ instruction: "Where is {{HOME}}?", output_format: { city: "" }, mcp_servers: ["memory"], evaluators }]
  const withSettings = (yaml, more = {}, train = rows) => {
    const at = filesWith({ "train.json": train, "rollout.yaml": yaml, Dockerfile: "FROM scratch" })
    return load(at("train.json"), { servers: at("server_list.json"), config: at("rollout.yaml"), ...more })
  }

  it("of a rollout become ours, and those with no effect are named", async () => {
    withVariables({ YARD_TURNS: "7" })
    const job = await withSettings(
      `
llm_type: async_sglang
llm_config: { model_name: Qwen3-8B, base_url: "http://127.0.0.1:1/v1", api_key: "\${oc.env:UNSET_KEY}" }
agent_mode: react_train
formatter_type: qwen3
mcp_servers: [files]
mcp_transport: docker_pool
generator: { max_iterations: "\${oc.env:YARD_TURNS,2}", num_trajectories: 4, val_num_trajectories: "\${.num_trajectories}" }
dispatcher: { max_init_agents: 3, max_run_agents: null, exec_timeout: 90, init_retry_delay: 5 }
env_pool: { max_pool_size: 6, resources: { cpu_limit: "2", memory_limit: 4g }, base_port: 9000 }`,
      { groupSize: 5 },
    )
    expect(job.settings).toMatchObject({
      ...{ model: "Qwen3-8B", engine: "sglang", format: "react-json", samples: 4, groupSize: 5, environments: 6 },
      ...{ stages: { acquire: 3 }, sampling: { temperature: 0.7, topP: 0.95, maxTokens: 2048 } },
    })
    expect(job.specs[0]).toMatchObject({ limits: { turns: 7, seconds: 90 }, sandbox: { cpus: 2, memory: 4 * 2 ** 30 } })
    expect(job.specs[0].instruction[0].content).toBe('Where is {{HOME}}?\n\nOutput format:\n{\n  "city": ""\n}')
    expect(serversOf(job)).toEqual(["files"])
    expect(job.said).toEqual([
      expect.stringMatching(/no effect: llm_config.api_key, dispatcher.init_retry_delay, env_pool.base_port\.$/),
    ])
  })

  it("for veRL are read from mcp_agent, with the held-out rows", async () => {
    const at = filesWith({ "val.json": [{ ...rows[0], instruction: "Held out." }] })
    const job = await withSettings(
      `
hydra: { searchpath: ["file://\${oc.env:UNSET}"] }
mcp_agent:
  agent_mode: harmony
  llm_config: { model_name: "\${actor_rollout_ref.model.path}", max_completion_tokens: 8192, top_p: 0.95 }
  max_iterations: 12
  num_trajectories: 1
  mcp_servers: [files]
  use_sample_servers: true
data: { val_files: ${at("val.json")} }
actor_rollout_ref: { model: { path: openai/gpt-oss-20b }, rollout: { n: 2 } }
trainer: { total_epochs: 10 }`,
      { command: "train" },
    )
    expect([job.settings.sampling.topP, job.said[0]]).toEqual([1, expect.stringContaining("llm_config.top_p")])
    expect(job.settings).toMatchObject({ model: "openai/gpt-oss-20b", format: "harmony", groupSize: 2 })
    expect([...job.taskSet.tasks].map(({ split }) => split)).toEqual(["train", "heldOut"])
    expect([serversOf(job), job.specs[1].limits.turns]).toEqual([["memory", "memory"], 12])
  })

  it.each([
    ["llm_type: x\nllm_config:\n  temperature: -1", /rollout.yaml:3: .*temperature/],
    ["llm_type: x\ngenerator: { max_iterations: 0 }", /rollout.yaml:2: .*turns/],
    ["llm_config: $\u{7b}a}\na: $\u{7b}llm_config}", /rollout.yaml:1: .*without end/],
    ["llm_config: $\u{7b}oc.env:HF_TOKEN}", /named like a secret/],
  ])("are refused: %j", async (yaml, message) => expect((await withSettings(yaml)).problem).toMatch(message))

  it("name the row of a dataset that lacks an operator", async () => {
    const lacking = { ...rows[0], evaluators: [{ func: "json", op: "yfinance.check" }] }
    const { problem } = await withSettings("llm_type: x", {}, [rows[0], lacking])
    expect(problem).toMatch(/train.json:\d\d: .*no operator "yfinance.check". Supply it with --operators/)
  })
})

describe("MCP-Universe's public tasks", () => {
  const folder = join(sharedData, "mcp-universe")
  const OURS = /^([=<>]*|in|contain|google_search.llm_as_a_judge|playwright.is_dict_equal)$/

  function publicTasks(context) {
    needs(context, "data")
    withVariables({
      GITHUB_EVAL_ORG: "org",
      GITHUB_PERSONAL_ACCOUNT_NAME: "me",
      MCPUniverse_DIR: "/mu",
      NOTION_ROOT_PAGE: "page",
      OPENAI_API_KEY: "never-used",
    })
    const paths = readdirSync(folder, { recursive: true }).filter((path) => path.endsWith(".json"))
    const all = paths.sort().map((path) => ({ path, ...JSON.parse(readFileSync(join(folder, path), "utf8")) }))
    const list = Object.fromEntries(
      all.flatMap(({ mcp_servers }) => mcp_servers.map(({ name }) => [name, { stdio: { command: "true" } }])),
    )
    return { all, list }
  }

  it("load, or name every operator that they need, and then load with what they asked for", async (context) => {
    const { all, list } = publicTasks(context)
    const servers = filesWith({ "server_list.json": list })("server_list.json")
    const [loaded, problems] = [[], []]
    for (const { path, evaluators } of all) {
      const { problem = "" } = await load(join(folder, path), { servers })
      const named = [...problem.matchAll(/no operator "(.*?)"/g)].map(([, name]) => name)
      expect(new Set(named), path).toEqual(new Set(evaluators.map(({ op = "" }) => op).filter((op) => !OURS.test(op))))
      expect(named.length > 0, problem).toBe(problem !== "")
      problem ? problems.push(...problem.split("\n")) : loaded.push(path)
    }
    expect([all.length, loaded.length]).toEqual([13, 5])

    const asked = (pattern) => [
      ...new Set(problems.map((line) => (pattern.exec(line) ?? expect.unreachable(line)).slice(1).join("\0"))),
    ]
    const tables = Object.groupBy(asked(/exports (\w+) = \{ (".*"): … \}/), (entry) => entry.split("\0")[0])
    const at = filesWith({
      "own.py": [
        "from mcpuniverse.evaluator.functions import compare_func",
        "from mcpuniverse.benchmark.cleanups import cleanup_func",
        "from mcpuniverse.benchmark.configs.mcpmark.prepares import prepare_func",
        ...asked(/(@\w+\(.*?\)),/).map((decorator) => `${decorator}\nasync def f(*_, **__): pass`),
      ].join("\n"),
      "own.mjs": Object.entries(tables)
        .map(([table, all]) => `export const ${table} = { ${all.map((entry) => `${entry.split("\0")[1]}() {}`)} }`)
        .join("\n"),
    })
    for (const operators of [at("own.py"), at("own.mjs")]) {
      const { problem, specs } = await load(folder, { servers, operators })
      expect([problem, specs?.length]).toEqual([undefined, 13])
    }
  })

  it("score their own reference 1, and another's 0", async (context) => {
    const { all } = publicTasks(context)
    const picked = all.filter(({ path }) => /weather|playwright/.test(path))
    const answers = picked.map(({ evaluators: [{ value }] }) => JSON.stringify(value.answer ? value : { city: value }))
    const at = filesWith(Object.fromEntries(picked.map((each, n) => [`t/${n}.json`, { ...each, mcp_servers: [] }])))
    const saying = (shift) => (_, task, tasks) => [{ answer: answers[(tasks.indexOf(task) + shift) % 3] }]
    const played = await playPolicies(at("t"), [saying(0), saying(1)])
    expect(played.flat().map(({ reward }) => reward)).toEqual([1, 1, 1, 0, 0, 0])
  })
})

it("hides a server's variable from the tasks that use that server, and from no other", async () => {
  withVariables({ YARD_SEARCH_KEY: "customers" })
  const using = (name) => ({ ...task, mcp_servers: [{ name }], use_specified_server: true })
  const at = filesWith({ "val.json": ["search", "files"].map(using) })
  const { problem, taskSet } = await load(at("val.json"), { servers: at("server_list.json"), online: "search" })
  expect(problem).toBeUndefined()
  expect([...taskSet.tasks].map((task) => task.redact("customers.csv"))).toEqual(["[secret].csv", "customers.csv"])
})
