/** `init` on servers that really start. */
import { spawnSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { json } from "node:stream/consumers"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { expect, it, onTestFinished } from "vitest"
import { parse } from "yaml"
import { runtimes } from "../../support/cli.ts"
import { initIn } from "../../support/init.ts"
import { folderWith, needs, root } from "../../support/machine.ts"
import { shellServerFile } from "../../support/sandboxed.ts"

const memory = join(root, "node_modules/@modelcontextprotocol/server-memory/dist/index.js")
const shell = { command: "node", args: [shellServerFile] }
const broken = { command: "sh", args: ["-c", 'echo "bad key $KEY" >&2; exit 3'], env: { KEY: "hush-hush" } }

const from = (mcpServers, options = {}) =>
  initIn({ "mcp.json": JSON.stringify({ mcpServers }) }, { settings: "mcp.json", sandbox: "process", ...options })

function run(runtime, args, cwd, input = "") {
  const [program, ...words] = runtimes[runtime]
  return spawnSync(program, [...words, ...args], { cwd, input, encoding: "utf8" })
}

it("goes from a server's command to a task that plays, with a graph of its own", (context) => {
  needs(context, "bubblewrap")
  const cwd = folderWith()
  const { stdout, stderr } = run("bun", ["init", "--", "LEVEL=2", "node", memory], cwd)
  expect(stdout, stderr).toMatch(/^memory: 9 tools\n {2}create_entities +Create multiple/)
  const text = readFileSync(join(cwd, "task.yaml"), "utf8")
  expect(text).toMatch(/^# yaml-language-server: \$schema=\.\/tiltyard\.schema\.json\n/)
  expect(parse(text).mcpServers.memory.env).toEqual({ LEVEL: "2", MEMORY_FILE_PATH: "{{workdir}}/memory.jsonl" })

  const call = 'create_entities {"entities": [{"name": "Ada", "entityType": "person", "observations": []}]}'
  const played = run("bun", ["play", "task.yaml"], cwd, `${call}\nsearch_nodes {"query": "ad"}\n/answer ready\n`)
  expect(played.stdout, played.stderr).toMatch(/"entities": \[\s*\{\s*"name": "Ada".*reward\W+1/is)
})

it("starts the servers in the sandbox that a config file names", () => {
  const cwd = folderWith({ "settings.yaml": "sandbox: bubblewarp" })
  const { status, stderr } = run("bun", ["init", "--config", "settings.yaml", "--", "node", shellServerFile], cwd)
  expect([status, stderr]).toEqual([2, expect.stringContaining('unknown sandbox "bubblewarp"')])
})

it("reads pasted settings", () => {
  const cwd = folderWith()
  const args = ["init", "--out", "tasks/shell.yaml", "--sandbox", "process", "--network", "--json"]
  const { stdout, stderr } = run("deno", args, cwd, `\ufeff"shell": ${JSON.stringify(shell)},`)
  expect(JSON.parse(stdout || stderr)).toMatchObject({
    schema: "tasks/tiltyard.schema.json",
    servers: [{ name: "shell" }],
  })
  expect(parse(readFileSync(join(cwd, "tasks/shell.yaml"), "utf8")).sandbox).toEqual({ network: true })
})

it("names tools as an episode does, and leaves out a server that does not start", async () => {
  const { task, text, said, result } = await from({ a: shell, broken, b: shell })
  expect(Object.keys(task.mcpServers)).toEqual(["a", "b"])
  expect(task.tools).toEqual(expect.arrayContaining(["a__sh", "b__sh", "b__hog"]))
  expect(result.leftOut).toEqual([{ name: "broken", why: expect.stringContaining("bad key [secret]") }])
  expect(text).toMatch(/# Did not start: .*\n {2}# broken:\n {2}# {3}command: sh\n/s)
  expect(text + said).not.toContain("hush")
})

it("writes nothing when no server starts, or one that was picked does not", async () => {
  await expect(from({ broken })).rejects.toMatchObject({ _tag: "RunFailed" })
  await expect(from({ shell, broken }, { servers: ["shell", "broken"] })).rejects.toThrow("exited with code 3")
  await expect(from({ shell: { ...shell, env: { A: "${input:pin}" } } })).rejects.toMatchObject({
    _tag: "BadInput",
    message: expect.stringContaining("it needs INPUT_PIN"),
  })
  expect(existsSync("task.yaml")).toBe(false)
})

it("reaches a remote server with the secret in its settings, and keeps what it says as text", async () => {
  const http = createServer(async (request, response) => {
    if (request.headers.authorization !== "Bearer hush-hush") return response.writeHead(401).end()
    if (request.method !== "POST") return response.writeHead(405).end()
    const server = new McpServer({ name: "shop", version: "1" })
    server.registerTool("no", { description: "Buys\u001b[2J\nstateless: true\u2028for hush-hush" }, () => ({
      content: [],
    }))
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined })
    await server.connect(transport)
    await transport.handleRequest(request, response, await json(request))
  })
  await new Promise((resolve) => http.listen(0, "127.0.0.1", resolve))
  onTestFinished(() => void http.close())
  const url = `http://127.0.0.1:${http.address().port}/mcp`
  const { task, text } = await from({ shop: { type: "http", url, headers: { Authorization: "Bearer hush-hush" } } })
  expect(task.mcpServers.shop).toEqual({
    url,
    headers: { Authorization: "Bearer ${SHOP_AUTHORIZATION}" },
    shared: true,
  })
  expect(text).toContain("  - no # Buys [2J stateless: true for [secret]\n")
})
