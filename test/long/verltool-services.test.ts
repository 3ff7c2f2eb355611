/** VerlTool's clients of outside services and ours, on the same stand-ins. */
import { expect, it } from "vitest"
import { start as run } from "../support/cli.ts"
import { jsonApi } from "../support/http.ts"
import { folderWith, needs } from "../support/machine.ts"
import * as cases from "../support/services/cases.ts"
import { piston, sandboxFusion } from "../support/services/runners.ts"
import { brightData, KEY, retriever, serper } from "../support/services/search.ts"
import { toolbox } from "../support/services/toolbox.ts"
import { toolServer } from "../support/tool-server.ts"
import { verlTool } from "../support/verltool.ts"

/** Its addresses are fixed, so each is swapped for the stand-in's, and any other is an error. */
const pointedAt = (from, to) => `
import aiohttp, sys
from unittest.mock import MagicMock
for unused in ("deepsearch_utils", "web_agent_utils"):
    sys.modules["verl_tool.servers.tools.utils." + unused] = MagicMock()
send = aiohttp.ClientSession._request
def swapped(self, method, url, **options):
    assert url.startswith(${JSON.stringify(from)}), url
    return send(self, method, ${JSON.stringify(to)} + url[${from.length}:], **options)
aiohttp.ClientSession._request = swapped
`

const F = "```"
const failed = (text) => ({ observation: expect.stringContaining(text) })
const asItIs = (body) => body
const FAULT = Symbol("fault")

/**
 * A difference is an action, what VerlTool gives, what we give, and the stand-in's reply if it is not the usual one.
 * In `requests` it is an action, and what each sends for it.
 */
const tools = {
  search_retrieval: {
    start: retriever,
    cases: cases.retrievalCases,
    scripts: ["test_search_retrieval_tool", "search", "error", "workflow"],
    theirs: (url) => ({ env: { RETRIEVER_URL: url } }),
    requests: [
      [`<search>${"x".repeat(2001)}</search>`, { queries: ["x".repeat(2001)] }, { queries: ["x".repeat(2000)] }],
    ],
    differences: [
      ["<search>down</search>", { observation: "\n\n<information></information>\n\n", valid: true }, FAULT, [500]],
    ],
  },
  google_search: {
    start: serper,
    cases: cases.googleCases,
    scripts: ["test_google_search_tool", "test_google_search", "test_multiple_searches"],
    options: { apiKey: KEY },
    requests: [["search: what is the meaning of the character that is written 猫", { hl: "en" }, { hl: "zh-cn" }]],
    theirs: (url) => ({ env: { SERPER_API_KEY: KEY }, before: pointedAt("https://google.serper.dev/search", url) }),
    differences: [
      ["<search>down</search>", { ...failed("API error 500"), valid: true }, FAULT, [500]],
      ["<search>strange</search>", failed("No search results found."), FAULT, [200, {}]],
      ['<search>" "</search>', failed("Missing query parameter"), failed("Empty search query provided.")],
    ],
  },
  bing_search: {
    start: brightData,
    cases: cases.bingCases,
    scripts: ["test_bing_search_tool", "bing_search", "edge_cases", "performance"],
    options: { apiKey: KEY },
    theirs: (url) => ({
      env: { BRIGHTDATA_API_KEY: KEY },
      before: pointedAt("https://api.brightdata.com/request", url),
    }),
    sent: ({ url, ...rest }) => ({ ...rest, at: url.split("?")[0], asked: [...new URL(url).searchParams] }),
    differences: [
      ["<search>down</search>", failed("returned no results or failed"), FAULT, [502]],
      ['<search>""</search>', failed("Page 1"), failed("No search results found.")],
    ],
  },
  sandbox_fusion: {
    start: sandboxFusion,
    cases: cases.fusionCases,
    theirs: (url) => ({ env: { SANDBOX_FUSION_URL: url } }),
    sent: ({ code, language }) => ({ code, language }),
    differences: [
      ["<think>hm</think><python>1</python>", failed('"input":"think"'), failed("python ran 1")],
      ["<answer>1</answer>", failed('"input":"answer"'), { observation: { obs: "" } }],
      ["<python>import socket</python>", failed("Execution blocked"), failed("python ran import socket")],
      [`${F}js\n1\n${F}`, failed('"input":"javascript"'), failed("nodejs ran 1")],
      [`${F}R\n1\n${F}`, failed('"input":"r"'), failed("R ran 1")],
      ["<python>BROKEN</python>", { ...failed("SandboxError"), valid: true }, FAULT],
      ["<python>1</python>", failed("status code 500"), FAULT, [500]],
    ],
  },
  piston: {
    start: piston,
    cases: cases.pistonCases,
    scripts: ["test_piston_server", "python", "cpp", "bash", "all"],
    theirs: (url) => ({ before: pointedAt("https://emkc.org/api/v2/piston", `${url}/api/v2`) }),
    sent: ({ compile_memory_limit, run_memory_limit, ...rest }) => rest,
    differences: [
      [cases.json("FLOOD"), failed("Error executing code: unsupported operand"), failed("Exit code: None (OL)")],
      [cases.xml('<file name="../a">x</file>'), failed("HTTP 500"), failed("is no file in the work folder")],
      [cases.json("BROKEN"), { ...failed("(XX)"), valid: true }, FAULT],
      [cases.json("1"), failed("Rate limit exceeded"), FAULT, [429]],
    ],
  },
}

it.for(Object.keys(tools))("%s asks and answers as VerlTool's does", { timeout: 300_000 }, async (name, context) => {
  needs(context, "verltool")
  const { start, cases: all, options, theirs, sent = asItIs, differences } = tools[name]
  const service = await start()
  const { env, before } = theirs(service.url)
  // It keeps a cache in the home folder.
  const server = await verlTool(name, { env: { HOME: folderWith(), ...env }, before })
  const tool = { builtin: name, url: service.url, retrySeconds: 0, ...options }
  // Of the two, only we would answer a repeated retrieval from a cache.
  const ours = await (await toolbox({ tool: { ...tool, ...(name === "search_retrieval" && { cacheSeconds: 0 }) } }))()
  const bodies = () => service.requests.splice(0).flatMap(({ body }) => (body ? [sent(body)] : []))

  expect(await cases.play(all, (action) => server.act("t", action))).toEqual(all)
  const asked = bodies()
  expect(await cases.play(all, ours.act)).toEqual(all)
  expect(bodies()).toEqual(asked)
  const usage = (await server.act("t", "?")).observation.available_tools
  if (name === "piston") expect(usage).toContain("Base usage instructions")
  else expect((await ours.act("?")).observation.available_tools).toBe(usage)

  for (const [action, theirBody, ourBody] of tools[name].requests ?? []) {
    service.requests.length = 0
    await server.act("t", action)
    await ours.act(action)
    expect(bodies()).toMatchObject([theirBody, ourBody])
  }

  if (name === "bing_search") {
    const hurried = ["search: in a hurry", { timeout: 1e-6 }]
    expect(await server.act("t", ...hurried)).toMatchObject(failed("or failed"))
    expect(await ours.act(...hurried)).toMatchObject(failed("Page 1"))
  }

  for (const [action, given, ourStep, reply] of differences) {
    if (reply) service.next.push(reply, reply)
    expect(await server.act("t", action), action).toMatchObject(given)
    if (ourStep === FAULT) await expect(ours.act(action), action).rejects.toMatchObject({ _tag: "Fault" })
    else expect(await ours.act(action), action).toMatchObject(ourStep)
  }
})

const scripted = Object.keys(tools).filter((name) => tools[name].scripts)

it.for(scripted)(
  "VerlTool's client script for %s gets the same from both servers",
  { timeout: 300_000 },
  async (name, context) => {
    needs(context, "verltool")
    const { start, theirs, scripts } = tools[name]
    const service = await start()
    const { env, before } = theirs(service.url)
    const servers = [
      await verlTool(name, { env: { HOME: folderWith(), ...env }, before }),
      await toolServer(["--tool_type", name, "--set", `${name}.url=${service.url}`], { env }),
    ]
    const replies = [[], []]
    // The scripts assert nothing, so each request goes to both.
    const relay = await jsonApi(async ({ body }) => {
      for (const [index, { url }] of servers.entries()) {
        const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) }
        const { observations, dones, valids } = await (await fetch(`${url}/get_observation`, request)).json()
        replies[index].push({ observations, dones, valids })
      }
      return replies[1].at(-1)
    })
    const [script, ...commands] = scripts
    for (const command of commands) {
      const words = ["-m", `verl_tool.servers.tests.${script}`, command, `--url=${relay.url}/get_observation`]
      await run([process.env.VERLTOOL_PYTHON, ...words], { cwd: folderWith() }).done
      const [expected, given] = replies.map((each) => each.splice(0))
      expect(expected, command).not.toEqual([])
      expect(given, command).toEqual(expected)
    }
  },
)
