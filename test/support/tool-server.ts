/** `tiltyard tools`, for the length of one test. */
import { addressOf, runtimes, start } from "./cli.ts"
import { folderWith } from "./machine.ts"
import { clientOf } from "./verltool.ts"

export async function toolServer(flags, { runtime = "node", cwd = folderWith(), env } = {}) {
  const port = flags.includes("--port") ? [] : ["--port", "0"]
  const server = start([...runtimes[runtime], "tools", "--json", ...port, ...flags], { cwd, env })
  const url = await addressOf(server)
  const post = (body) => fetch(`${url}/get_observation`, { method: "POST", body: JSON.stringify(body) })
  return { ...server, url, post, act: clientOf(url) }
}
