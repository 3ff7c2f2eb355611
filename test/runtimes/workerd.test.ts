/** core/ in workerd, with Node compatibility off. */
import { join } from "node:path"
import { build } from "esbuild"
import { expect, it } from "vitest"
import { start } from "../support/cli.ts"
import { remoteMcp } from "../support/http.ts"
import { folderWith, root } from "../support/machine.ts"

const config = (port) => `
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [(name = "worker.js", esModule = embed "worker.js")],
      compatibilityDate = "2025-06-01",
      globalOutbound = "mcp")),
    (name = "mcp", external = (address = "127.0.0.1:${port}", http = ())),
  ],
  sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")],
);`

it("runs a rollout against a remote MCP server", async () => {
  const { url, calls } = await remoteMcp()
  const cwd = folderWith({ "config.capnp": config(new URL(url).port) })
  await build({
    entryPoints: [join(root, "test/support/worker.ts")],
    outfile: join(cwd, "worker.js"),
    bundle: true,
    format: "esm",
    conditions: ["workerd"],
  })
  const { output } = start([join(root, "node_modules/.bin/workerd"), "serve", "config.capnp", "--control-fd=1"], {
    cwd,
  })
  await expect.poll(() => output.stdout + output.stderr).toMatch(/"port":\d+/)

  const response = await fetch(`http://127.0.0.1:${JSON.parse(output.stdout).port}/?url=${url}`)
  expect(response.status, output.stderr).toBe(200)
  const episode = await response.json()
  expect(episode).toMatchObject({ reward: 1, stop: "answered" })
  expect(episode.sequences[0].mask).toContain(1)
  expect(calls).toEqual(["add"])
})
