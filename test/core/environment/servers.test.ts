/** Unmodified servers of every kind. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { toToolResult } from "../../../core/environment/mcp-client.ts"
import { remoteMcp } from "../../support/http.ts"
import { folderWith, needs, root } from "../../support/machine.ts"
import { CONTAINERS, KINDS, playIn } from "../../support/sandboxed.ts"
import { call, observations, playFile, scripted } from "../../support/scripted.ts"
import { serving } from "../../support/serving.ts"

const npx = (name, ...args) => ({
  command: "npx",
  args: ["-y", `@modelcontextprotocol/server-${name}@2026.8.31`, ...args],
})
const listening = (mode, path) => ({
  ...npx("everything", mode),
  env: { PORT: "{{PORT}}" },
  url: `http://localhost:{{PORT}}/${path}`,
})
const play = async (file, script, options) => Effect.runPromise(playFile(file, scripted(script), options))

describe.for(KINDS)("in %s", { timeout: 300_000 }, (kind) => {
  it("the reference filesystem, memory and everything servers work side by side, on stdio and on both kinds of HTTP", async (test) => {
    needs(test, kind)
    const mcpServers = {
      files: npx("filesystem", "{{workdir}}"),
      memory: { ...npx("memory"), env: { MEMORY_FILE_PATH: "{{workdir}}/memory.jsonl" } },
      stdio: npx("everything"),
      newer: listening("streamableHttp", "mcp"),
      legacy: listening("sse", "sse"),
    }
    const script = [
      call("create_entities", { entities: [{ name: "Ada", entityType: "person", observations: [] }] }),
      call("read_text_file", { path: "memory.jsonl" }),
      ["stdio", "newer", "legacy"].map((name) => call(`${name}__echo`, { message: name })).join(""),
      call("stdio__get-tiny-image"),
      call("newer__get-structured-content", { location: "Chicago" }),
      call("legacy__get-resource-reference", { resourceType: "Text", resourceId: 1 }),
      call("stdio__get-sum", { a: "one" }),
    ]
    const { episode } = await playIn(kind, { mcpServers, limits: { tokens: 100_000, startSeconds: 120 } }, script)
    expect(episode).toMatchObject({ fault: null, retried: [] })
    const expected = [
      /Ada/,
      /"name":"Ada"/,
      /Echo: stdio/,
      /Echo: newer/,
      /Echo: legacy/,
      /\[image\/png, not shown\]/,
      /temperature/,
      /Resource 1/,
      /^Error: /,
    ]
    expect(observations(episode)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)))
  })
})

it("a server on the SDK's next major works, and its requests are answered or declined", async () => {
  const mcpServers = { sampler: { command: "node", args: [join(root, "test/support/sampler-server.mjs")] } }
  const script = ["test_multiple_content_types", "ping_the_client", "test_sampling", "test_tool_with_logging"].map(
    (name) => call(name, { prompt: "?" }),
  )
  const { episode } = await playIn("process", { mcpServers, limits: { tokens: 100_000 } }, script)
  expect(observations(episode)).toEqual([
    "mixed\n[image/png, not shown]\ninside a resource",
    "{}",
    expect.stringMatching(/^Error: .*sampling/),
    "three times",
  ])
})

it("a server that was slow to answer its first ping, and is lost while idle, is still a fault", async () => {
  // Its first call waits for that answer. It dies of whatever comes next, as one does whose death is not yet known.
  const server = `let pinged, called
    require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
      const { id, method, params } = JSON.parse(line)
      if (called) process.exit(9)
      if (method === "ping") await (pinged ??= new Promise((wake) => setTimeout(wake, 2500)))
      if (method === "tools/call") called = await pinged.then(() => true)
      const [serverInfo, tools] = [{ name: "slow", version: "1" }, [{ name: "go", inputSchema: { type: "object" } }]]
      const result = { ...params, serverInfo, capabilities: { tools: {} }, tools, content: [] }
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }))
    })`
  const mcpServers = { slow: { command: "node", args: [join(folderWith({ "slow.cjs": server }), "slow.cjs")] } }
  const { episode } = await playIn("process", { mcpServers }, [call("go"), call("go")], { faults: { retries: 0 } })
  expect(episode).toMatchObject({ reward: null, fault: { message: expect.stringMatching(/lost while idle/) } })
})

it("shows structured content that no text repeats", () => {
  expect(toToolResult({ content: [], structuredContent: { n: 1 } })).toEqual({ text: '{"n":1}', isError: false })
  expect(toToolResult({ content: "oops" })).toMatchObject({ text: expect.stringMatching(/malformed/), isError: true })
})

it.for(["process", ...CONTAINERS])(
  "in %s, a fixed port is refused only where episodes would share it",
  async (kind, test) => {
    needs(test, kind)
    const server = {
      command: "node",
      args: [join(root, "test/support/shell-server.mjs"), 28_431],
      url: "http://127.0.0.1:28431/mcp",
    }
    const { episodes } = await playIn(kind, { mcpServers: { server } }, [call("count")], {
      samples: 2,
      faults: { retries: 0 },
    })
    const outcomes = episodes.map((episode) => episode.fault?.message ?? observations(episode)[0]).sort()
    expect(outcomes).toEqual([
      "1",
      kind === "process" ? expect.stringMatching(/Port 28431 is taken.*\{\{PORT\}\}/) : "1",
    ])
  },
)

describe("a remote server", () => {
  it("may speak the legacy transport, with a secret in a header", async () => {
    const { url } = await serving({}, [], { env: { TILTYARD_TOKEN: "open-sesame" } })
    const remote = { url: `${url}/shell/sse`, headers: { Authorization: "Bearer ${TOKEN}" }, shared: true }
    const source = { variables: { TOKEN: "open-sesame" } }
    const { episode } = await play({ mcpServers: { remote } }, [call("sh", { line: "echo open-ses''ame" })], { source })
    expect(observations(episode)).toEqual(["[secret]\n"])
  })

  it("is a fault when its legacy stream ends", async () => {
    const { url, pid } = await serving()
    const script = (turn) => (turn === 0 ? Effect.sync(() => process.kill(pid, "SIGKILL") && call("count")) : "done")
    const { episode } = await play({ mcpServers: { remote: { url: `${url}/shell/sse`, shared: true } } }, script)
    expect(episode).toMatchObject({ reward: null, fault: { message: expect.stringMatching(/cannot be reached/) } })
  })

  it("that refuses a request or floods is the agent's doing", async () => {
    const { url } = await remoteMcp()
    const script = [call("send", { text: "x".repeat(1200) }), call("flood"), call("add", { a: 1, b: 2 })]
    const { episode } = await play(
      { mcpServers: { remote: { url, shared: true } }, limits: { outputBytes: "1M" } },
      script,
    )
    expect(episode.reward).toBe(1)
    expect(observations(episode)).toEqual([
      expect.stringMatching(/too large/),
      expect.stringMatching(/passed the limit/),
      "3",
    ])
  })

  it("keeps to its rate limit across episodes, and the wait is not the agent's time", async () => {
    const { url } = await remoteMcp()
    const file = {
      mcpServers: { remote: { url, shared: true, callsPerSecond: 2 } },
      limits: { seconds: 1.5, toolSeconds: 1.5 },
    }
    const began = Date.now()
    const { episodes } = await play(file, [call("add", { a: 1, b: 2 }).repeat(2)], { samples: 4 })
    expect(Date.now() - began).toBeGreaterThanOrEqual(3400)
    expect(episodes.map((episode) => [episode.stop, ...observations(episode)])).toEqual(
      Array(4).fill(["answered", "3", "3"]),
    )
  })
})
