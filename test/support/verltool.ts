/** A real VerlTool server, for the length of one test. It confines nothing, so it is given only harmless actions. */
import { execFileSync } from "node:child_process"
import { createServer } from "node:net"
import { expect } from "vitest"
import { start } from "./cli.ts"
import { folderWith } from "./machine.ts"

const FIND = "import importlib.util as u; print(u.find_spec('verl_tool').submodule_search_locations[0])"

export const verlToolFolder = () => execFileSync(process.env.VERLTOOL_PYTHON, ["-c", FIND], { encoding: "utf8" }).trim()

export const freePort = () =>
  new Promise((resolve) => {
    const server = createServer().listen(0, "127.0.0.1", () => {
      const { port } = server.address()
      server.close(() => resolve(port))
    })
  })

/** Sends one action to a tool server, and gives the step that follows. */
export const clientOf = (url) =>
  async function act(id, action, extra = {}) {
    const response = await fetch(`${url}/get_observation`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ trajectory_ids: [id], actions: [action], extra_fields: [extra] }),
    })
    const { observations, dones, valids } = await response.json()
    return { observation: observations[0], done: dones[0], valid: valids[0] }
  }

/** `before` is Python that runs in the server's process first, such as to point a tool at a stand-in. */
export async function verlTool(toolType, { env = {}, cwd = folderWith(), before = "" } = {}) {
  const port = await freePort()
  const main = `${before}\nimport runpy\nrunpy.run_module("verl_tool.servers.tool_server", run_name="__main__")`
  const flags = ["--tool_type", toolType, "--host", "127.0.0.1", "--port", String(port)]
  // A Ray that starts by itself asks cloud metadata addresses. With an address given, none does.
  const server = start([process.env.VERLTOOL_PYTHON, "-c", main, ...flags], {
    cwd,
    env: { RAY_ADDRESS: "127.0.0.1:1", RAY_USAGE_STATS_ENABLED: "0", ...env },
  })
  const url = `http://127.0.0.1:${port}`
  const loaded = () =>
    fetch(`${url}/health`).then(
      async (response) => (await response.json()).tools,
      () => server.output.stderr,
    )
  // It reports health even when a tool did not load.
  await expect.poll(loaded, { timeout: 120_000 }).toEqual([...toolType.split(","), "finish"])
  return { url, act: clientOf(url) }
}
