/** `mcp_interface` beside VerlTool's, both through our gateway. Its Python needs the `mcp` package. */
import { expect, it } from "vitest"
import { needs } from "../support/machine.ts"
import { serving } from "../support/serving.ts"
import { toolbox } from "../support/tools.ts"
import { verlTool } from "../support/verltool.ts"
import { CASES, reference, refused, said, tagged, UNREAD } from "../tasks/tools/mcp-interface-cases.ts"

const calling = (name, args, server) => tagged({ name, arguments: args, server })

async function both(defaultServer = "") {
  const mcpServers = {
    all: reference("everything"),
    twin: reference("everything"),
    files: reference("filesystem", "{{workdir}}"),
  }
  const { ask } = await serving({ mcpServers, files: { "a.txt": "é\n" } }, ["--sandbox", "process"])
  // VerlTool gives a gateway two seconds, so the servers must already run.
  const { url } = await ask("POST", "/leases", { seconds: 3600 })
  const env = { MCP_GATEWAY_ADDRESS: url, MCP_DEFAULT_SERVER: defaultServer }
  const { act } = await verlTool("mcp_interface", { env })
  const mcp = { builtin: "mcp_interface", gateway: url, defaultServer }
  const episode = await (await toolbox({ mcp }, { sandbox: "process" }))()
  return { theirs: (action, extra) => act("t", action, extra), ours: episode.act }
}

it("answers as VerlTool's does", async (context) => {
  needs(context, "verltool")
  const { theirs, ours } = await both()
  async function same(action, extra = {}) {
    const step = await ours(action, extra)
    expect(step, action.slice(0, 200)).toEqual(await theirs(action, extra))
    return step
  }
  // First, since what VerlTool has discovered changes its usage, and which names it takes.
  for (const action of UNREAD) expect((await same(action)).valid).toBe(false)
  expect(await same(calling("echo"))).toEqual(refused("No MCP servers configured for this task.", "echo"))
  expect(await same(calling("nöne"), { mcp_servers: ["files", "twin", "all"] })).toMatchObject({ done: true })

  for (const [action, extra, step] of CASES) expect(await same(action, extra)).toEqual(step)
  for (const [name, args, server] of [
    ["mcp.list_tools", {}, "all"],
    ["mcp.list_tools", {}, "files"],
    ["mcp.list_resources", {}, "all"],
    ["read_text_file", { path: "a.txt" }, "files"],
    ["echo", { message: 1 }, "all"],
    ["echo", undefined, "all"],
    ["get-structured-content", { location: "Chicago" }, "all"],
    ["echo", {}, "unknown"],
  ])
    expect((await same(calling(name, args, server))).valid).toBe(true)

  const differing = async (action, extra = {}) => [await theirs(action, extra), await ours(action, extra)]
  const texts = async (...given) => (await differing(...given)).map(({ observation }) => JSON.stringify(observation))
  expect(await texts(calling("nope", {}, "all"))).toEqual([
    expect.stringContaining("No valid tool found"),
    expect.stringContaining("Tool nope not found"),
  ])
  expect(await texts(calling("get-tiny-image", {}, "all"))).toEqual([
    expect.stringContaining("type='image' data='iVBOR"),
    expect.stringContaining("[image/png, not shown]"),
  ])
  expect(await texts(calling("echo", "not JSON", "all"))).toEqual([
    expect.stringContaining("unhandled errors in a TaskGroup"),
    expect.stringContaining("The arguments must be a JSON object."),
  ])
  expect(await texts(calling("mcp.list_tools", { server: "all" }), { mcp_servers: ["all", "files"] })).toEqual([
    expect.stringContaining("Unable to locate"),
    expect.stringContaining("Available tools:"),
  ])
  const absent = [calling("echo"), { mcp_servers: ["absent"] }]
  expect((await theirs(...absent)).valid).toBe(true)
  await expect(ours(...absent)).rejects.toThrow(/no MCP server "absent"/)
})

it("takes MCP_DEFAULT_SERVER as VerlTool's does", async (context) => {
  needs(context, "verltool")
  const { theirs, ours } = await both("all")
  const action = calling("echo", { message: "hi" })
  expect([await theirs(action), await ours(action)]).toEqual([said("Echo: hi"), said("Echo: hi")])
})
