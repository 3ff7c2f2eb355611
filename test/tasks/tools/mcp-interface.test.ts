import { join } from "node:path"
import * as Effect from "effect/Effect"
import { expect, it, vi } from "vitest"
import { loadTasks } from "../../../tasks/load.ts"
import { readServerList } from "../../../tasks/server-list.ts"
import { parse } from "../../../tasks/tools/mcp-interface/syntax.ts"
import { remoteMcp } from "../../support/http.ts"
import { folderWith, needs, onPlatform } from "../../support/machine.ts"
import { shellServerFile, withShell } from "../../support/sandboxed.ts"
import { serving } from "../../support/serving.ts"
import { toolbox } from "../../support/tools.ts"
import { withVariables } from "../../support/universe.ts"
import { CASES, reference, refused, said, tagged, UNREAD } from "./mcp-interface-cases.ts"

const { shell } = withShell.mcpServers
const mcp = (options) => ({ mcp: { builtin: "mcp_interface", ...options } })
const calling = (name, args, server) => tagged({ name, arguments: args, server })

const withList = (list, options, more) =>
  toolbox(mcp({ servers: "list.json", ...options }), {
    folder: folderWith({ "list.json": JSON.stringify(list) }),
    ...more,
  })

it("answers as VerlTool does, over the task's own servers", async () => {
  const servers = {
    all: reference("everything"),
    twin: reference("everything"),
    files: reference("filesystem", "{{workdir}}"),
  }
  const { act, call } = await (await toolbox({ ...mcp(), ...servers }, { sandbox: "process" }))()
  for (const [action, extra, step] of CASES) expect(await act(action, extra), action.slice(0, 200)).toEqual(step)
  for (const action of UNREAD) expect(parse(action), action).toBeUndefined()
  for (const deep of [1000, 2000, 4000, 8000].map((depth) => "[".repeat(depth) + "]".repeat(depth)))
    for (const call of [`{"name": ${deep}}`, `{"name": "get-sum", "server": "all", "arguments": {"a": ${deep}}}`])
      expect(await act(`<tool_call>${call}</tool_call>`)).toHaveProperty("valid")
  expect(await act(calling("nope"))).toEqual(
    refused("Unable to locate tool 'nope'. Specify one of the servers: ['all', 'files', 'twin']", "nope"),
  )
  expect((await act(calling("mcp.list_tools", { server: "all" }))).observation).toContain(
    "\nAvailable tools:\n- echo: Echo",
  )
  expect((await act(calling("mcp.list_resources", {}, "all"))).observation).toContain("resources:\n- demo://")
  expect(await act(calling("é", [1], "all"))).toEqual(
    said(
      '{"error": "The arguments must be a JSON object.", "error_type": "ValidationError", "server": "all", "tool": "\\u00e9"}',
    ),
  )
  const { images } = await call("call_mcp_tool", { server: "all", name: "get-tiny-image" })
  expect(images).toHaveLength(1)
})

it("reaches only the tools that the task shows, and says when a shared server may have changed", async () => {
  const { url, calls } = await remoteMcp()
  const servers = { ...mcp(), shell, remote: { url, shared: true } }
  const { act, lease } = await (
    await toolbox(servers, { sandbox: "process", tools: ["call_mcp_tool", "count", "add", "send"] })
  )()
  const effects = vi.spyOn(lease, "onSharedEffect")
  expect(await act(calling("sh", { line: "echo ran" }, "shell"))).toEqual(said('Unknown tool "sh".'))
  expect(await act(calling("mcp.list_tools", {}, "shell"))).toEqual(said("Available tools:\n- count: "))
  expect([await act(calling("count")), await act(calling("add", { a: 1, b: 2 }))]).toEqual([said("1"), said("3")])
  expect(effects).toHaveBeenCalledTimes(0)
  await act(calling("send"))
  expect([effects.mock.calls.length, calls]).toEqual([1, ["add", "send"]])
})

it("starts a listed server when first called, in the episode's own sandbox", async (context) => {
  needs(context, "bubblewrap")
  withVariables({ LIST_WORD: "open-sesame", LIST_PATH: "/usr/bin", LIST_EMPTY: "" })
  const episode = await withList({
    shell: { stdio: shell, sse: { command: "false" }, env: { WORD: "{{ LIST_WORD }} {{LIST_PATH}}" } },
    broken: { stdio: { command: "false" } },
    keyless: { stdio: shell, env: { KEY: "{{LIST_EMPTY}}" } },
  })
  const [one, other] = [await episode(), await episode()]
  const sh = ({ act }, line) => act(calling("sh", { line }), { mcp_servers: ["shell"] })
  expect(await sh(one, "touch mine; ls; echo $WORD $LIST_WORD")).toEqual(said("mine\n[secret] /usr/bin\n"))
  expect([await sh(one, "ls"), await sh(other, "ls")]).toEqual([said("mine\n"), said("")])
  expect((await one.act(calling("die", {}, "shell"))).observation).toContain("has stopped")
  expect((await other.act(calling("count", {}, "made-up"))).observation).toContain("There is no server 'made-up'")
  await expect(other.act(calling("count"), { mcp_servers: ["absent"] })).rejects.toThrow(/no MCP server "absent"/)
  await expect(other.act(calling("count", {}, "broken"))).rejects.toThrow(/"broken" did not answer/)
  await expect(other.act(calling("count", {}, "keyless"))).rejects.toThrow(/LIST_EMPTY is not set/)
})

it("takes a client's settings, with servers on a port and elsewhere", async () => {
  withVariables({ LIST_TOKEN: "very-secret" })
  const { url } = await remoteMcp()
  const mcpServers = {
    port: { command: "node", args: [shellServerFile, "{{PORT}}"], url: "http://127.0.0.1:{{PORT}}/mcp" },
    remote: { url, headers: { authorization: "Bearer ${LIST_TOKEN}" } },
    keyless: { command: "false", env: { KEY: "${LIST_UNSET}" } },
  }
  const { act, lease } = await (await withList({ mcpServers }, {}, { sandbox: "process" }))()
  const effects = vi.spyOn(lease, "onSharedEffect")
  expect([await act(calling("count")), await act(calling("send"))]).toEqual([
    said("1"),
    said("sent with Bearer [secret]"),
  ])
  expect(effects).toHaveBeenCalledTimes(1)
})

it("answers a call whose time is up", async () => {
  const { act } = await (await toolbox({ ...mcp({ seconds: 0.1 }), shell }, { sandbox: "process" }))()
  expect((await act(calling("hang"))).observation).toContain('"error_type": "TimeoutError"')
})

it("goes through MCP_GATEWAY_ADDRESS, whose token it keeps and whose loss is a fault", async () => {
  const gateway = await serving({}, ["--sandbox", "process"], { env: { TILTYARD_TOKEN: "the-gateways-own-token" } })
  const { origin } = new URL(gateway.url)
  withVariables({ MCP_GATEWAY_ADDRESS: `${origin}/token/the-gateways-own-token/`, MCP_DEFAULT_SERVER: "shell" })
  const { act } = await (await toolbox(mcp(), { sandbox: "process" }))()
  expect([await act(calling("count")), await act(calling("count"))]).toEqual([said("1"), said("1")])
  const endpoint = `${origin}/token/[secret]/..%2Ftasks%3F/sse`
  expect(await act(calling("count", {}, "../tasks?"))).toEqual(
    said(
      `{"error": "MCP gateway unreachable or server not active: ${endpoint}; HTTP Error 404: Not Found", "error_type": "RuntimeError", "server": "../tasks?", "endpoint": "${endpoint}"}`,
    ),
  )
  process.kill(gateway.pid, "SIGTERM")
  await gateway.done
  await expect(act(calling("count"))).rejects.toThrow(/cannot be reached/)
})

it("reads MCP-Universe's entries as a task's", async () => {
  const list = {
    port: { sse: { command: "srv", args: ["--port", "{{PORT}}", "{{A}}"] } },
    far: { http_url: "{{URL}}/mcp", headers: { a: "{{B}}" } },
    off: { command: "x", disabled: true },
  }
  const file = join(folderWith({ "list.json": JSON.stringify(list) }), "list.json")
  expect(Object.fromEntries(Effect.runSync(readServerList(file)))).toEqual({
    port: { command: "srv", args: ["--port", "{{PORT}}", "${A}"], url: "http://127.0.0.1:{{PORT}}/sse" },
    far: { url: "${URL}/mcp", headers: { a: "${B}" }, shared: true },
  })
  const task = { instruction: "", evaluators: [{ type: "answer", equals: "done" }], mcpServers: mcp({ servers: file }) }
  const { sharedServers, tasks } = await onPlatform(loadTasks(task))
  expect([sharedServers, tasks[0].origin.hidden.includes(file)]).toEqual([["mcp"], true])
})

it.for([
  [undefined, /mcp\.servers: .*list\.json: no such file/],
  ["[]", /list\.json:1: it must be a map of servers/],
  ['{\n"a": {"stdio": {"args": 1}}}', /list\.json:2: a\.stdio\.args/],
  ['{"mcpServers": {\n\n"a": {}}}', /list\.json:3: mcpServers\.a: needs a command or a url/],
])("refuses a broken list before any work starts (%#)", async ([text, message]) => {
  const folder = folderWith(text ? { "list.json": text } : {})
  await expect(toolbox(mcp({ servers: "list.json" }), { folder })).rejects.toThrow(message)
})
