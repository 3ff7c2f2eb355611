/** `tiltyard tools`, for the length of one test. */
import { expect } from "vitest"
import { runtimes, start } from "./cli.ts"
import { folderWith } from "./machine.ts"
import { clientOf } from "./verltool.ts"

export async function toolServer(flags, { runtime = "node", cwd = folderWith(), env } = {}) {
  const port = flags.includes("--port") ? [] : ["--port", "0"]
  const server = start([...runtimes[runtime], "tools", "--json", ...port, ...flags], { cwd, env })
  await expect.poll(() => server.output.stdout || server.output.stderr, { timeout: 50_000 }).toMatch(/"url"/)
  const { url } = JSON.parse(server.output.stdout)
  const post = (body) => fetch(`${url}/get_observation`, { method: "POST", body: JSON.stringify(body) })
  return { ...server, url, post, act: clientOf(url) }
}
