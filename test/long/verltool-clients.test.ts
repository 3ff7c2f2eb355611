/** VerlTool's own client scripts, against our server. They assert nothing, so a relay keeps the replies. */
import { expect, it } from "vitest"
import { start } from "../support/cli.ts"
import { jsonApi } from "../support/http.ts"
import { folderWith, needs } from "../support/machine.ts"
import { toolServer } from "../support/tool-server.ts"
import { verlTool } from "../support/verltool.ts"

/** One script tries VerlTool's list of forbidden words with these, which are not sent on. */
const HARMFUL = /rm -rf|curl /

async function repliesTo(url, [script, ...words]) {
  const replies = []
  const relay = await jsonApi(async ({ body }) => {
    if (HARMFUL.test(body.actions[0])) return { observations: [""] }
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) }
    const reply = await (await fetch(`${url}/get_observation`, request)).json()
    replies.push([reply.observations[0], reply.dones[0], reply.valids[0]])
    return reply
  })
  const argv = ["-m", `verl_tool.servers.tests.${script}`, ...words, `--url=${relay.url}/get_observation`]
  const { code, stderr } = await start([process.env.VERLTOOL_PYTHON, ...argv], { cwd: folderWith() }).done
  expect({ code, errors: stderr.match(/ERROR.*/g) }).toEqual({ code: 0, errors: null })
  expect(replies).not.toEqual([])
  return replies
}

async function ours(test, tool) {
  needs(test, "verltool", "bubblewrap")
  return (await toolServer(["--tool_type", tool], { env: { TILTYARD_TOKEN: "secret" } })).url.concat("/token/secret")
}

it.for([
  ["base", "test_base"],
  ["python_code", "test_python_code_tool", "python"],
  ["python_oj", "test_python_oj_tool"],
])("the script for %s gets what it gets from VerlTool", async ([tool, ...script], test) => {
  expect(await repliesTo(await ours(test, tool), script)).toEqual(await repliesTo((await verlTool(tool)).url, script))
})

it("the script for bash_terminal has each of its commands run", async (test) => {
  const replies = await repliesTo(await ours(test, "bash_terminal"), ["test_bash_terminal_tool", "bash"])
  expect(replies.map(([, ...flags]) => flags)).toEqual(Array(13).fill([false, true]))
  const all = replies.map(([observation]) => observation).join()
  for (const line of [
    "Hello from Bash!",
    "MY_VAR is: test_value",
    "Process timed out after 10 seconds",
    "Bob is 35 years old",
  ])
    expect(all).toContain(`\n${line}\n`)
})

it("the stress script for ipython_code has a hundred trajectories run and finished", async (test) => {
  const replies = await repliesTo(await ours(test, "ipython_code"), ["test_ipython_efficiency"])
  expect(replies.filter(([{ obs }]) => obs === "\n<output>\nHello from stress test!\n</output>\n")).toHaveLength(100)
  expect(replies.filter(([, done]) => done)).toHaveLength(100)
})
