import { createServer } from "node:http"
import { describe, expect, it, onTestFinished } from "vitest"
import { fusionCases, json, pistonCases, play } from "../../../support/services/cases.ts"
import { piston, sandboxFusion } from "../../../support/services/runners.ts"
import { toolbox } from "../../../support/services/toolbox.ts"

const open = async (builtin, { url }, options) => (await toolbox({ tool: { builtin, url, ...options } }))()
const fault = (pattern) => ({ _tag: "Fault", message: expect.stringMatching(pattern) })

describe.for([
  ["sandbox_fusion", sandboxFusion, fusionCases, (code) => ({ code })],
  ["piston", piston, pistonCases, (content) => ({ language: "python", files: [{ content }] })],
])("%s", ([name, start, cases, job]) => {
  it("answers actions as VerlTool does", async () => {
    expect(await play(cases, (await open(name, await start())).act)).toEqual(cases)
  })

  it("gives the program's failures as results, and its own as faults", async () => {
    const { call } = await open(name, await start())
    expect(await call(name, job("hi"))).toEqual({ text: expect.stringContaining("hi"), isError: false })
    expect(await call(name, job("RAISE"))).toEqual({
      text: "before\nTraceback\nThe program exited with code 1.",
      isError: true,
    })
    expect((await call(name, job("MISTYPED"))).text).toBe("error: expected ';'\nThe compiler exited with code 1.")
    expect(await call(name, job("SPIN"))).toEqual({ text: expect.stringMatching(/time/i), isError: true })
    await expect(call(name, job("BROKEN"))).rejects.toMatchObject(fault(/failed: .*(No space|cgroup)/))
  })

  it("never sends code again once it may have run", async () => {
    const service = await start()
    const { call } = await open(name, service)
    await call(name, job("first"))
    for (const failure of ["drop", [500], [502], [503, "", { "retry-after": "1" }]]) {
      service.next.push(failure)
      await expect(call(name, job("x"))).rejects.toMatchObject(fault(/may have run/))
    }
    expect(service.requests).toHaveLength(5)

    service.next.push("hang")
    const hasty = await open(name, service, { seconds: 0.1, compileSeconds: 0.1, queueSeconds: 0.05 })
    await expect(hasty.call(name, job("x"), 0.1)).rejects.toMatchObject(fault(/no answer in 0.25 s.*may have run/))
  })

  it("waits out a refusal, off the clock, and caches nothing", async () => {
    const service = await start()
    const { call } = await open(name, service)
    service.next.push([429, { message: "Requests limited" }])
    expect(await call(name, job("x"), 0.2)).toMatchObject({ isError: false })
    await call(name, job("x"))
    expect(service.requests).toHaveLength(3)
  })

  it("makes a flood of output the agent's result", async () => {
    const service = await start()
    service.next.push([200, "y".repeat(17 * 2 ** 20)])
    const { call } = await open(name, service)
    expect(await call(name, job("x"))).toEqual({ text: "The output is too long.", isError: true })
  })
})

it("waits for a server that is not listening yet", async () => {
  const gone = await sandboxFusion()
  gone.stop()
  const impatient = await open("sandbox_fusion", gone, { retrySeconds: 0 })
  await expect(impatient.act("<py>1</py>")).rejects.toMatchObject(fault(/cannot be reached: .*ECONNREFUSED/))

  const { call } = await open("sandbox_fusion", gone)
  const server = createServer((_, response) => response.end('{"status": "Success"}'))
  onTestFinished(() => void server.close())
  setTimeout(() => server.listen(new URL(gone.url).port, "127.0.0.1"), 100)
  expect(await call("sandbox_fusion", { code: "1" })).toEqual({ text: "", isError: false })
})

it("gives SandboxFusion its limits and its own names for languages, and reads no other tag as one", async () => {
  const service = await sandboxFusion()
  const { act, call } = await open("sandbox_fusion", { url: `${service.url}/` }, { seconds: 2, memory: "1G" })
  await call("sandbox_fusion", { code: "\ud83d", language: "JavaScript", stdin: "in" })
  expect(service.requests[0].body).toEqual({
    code: "\ufffd",
    language: "nodejs",
    stdin: "in",
    run_timeout: 2,
    compile_timeout: 10,
    memory_limit_MB: 1024,
  })
  expect((await act("<think>hm</think><python>import socket</python>")).observation).toContain(
    "python ran import socket",
  )
  expect((await act("<answer>1</answer>")).valid).toBe(false)
})

it("lets no job make Piston fail", async () => {
  const service = await piston()
  const { act } = await open("piston", service)
  const named = (...names) => ({ files: names.map((name) => ({ name, content: "x" })) })
  const names = [
    ["../a"],
    ["/../a"],
    ["..a"],
    ["."],
    ["a/"],
    ["a\0"],
    ["é".repeat(128)],
    [5],
    ["a", "a/b"],
    ["a/b/c", "./a"],
  ]
  for (const flaw of [...names.map((each) => named(...each)), named("", "file0.code/b"), { args: 5 }, { stdin: 5 }]) {
    const body = json("x", { version: "*", ...flaw })
    expect((await fetch(`${service.url}/api/v2/execute`, { method: "POST", body })).status).toBe(500)
    expect(await act(json("x", flaw))).toMatchObject({ observation: expect.stringMatching(/^Error: /), valid: false })
  }
  expect((await act(json("x", named("/a", "b/../c", null)))).valid).toBe(true)
  const deep = json("x").replace('"x"', `${"[".repeat(1e5)}${"]".repeat(1e5)}`)
  expect((await act(deep)).valid).toBe(false)
})

it("does not blame the agent for how Piston is set up", async () => {
  const bare = await open("piston", await piston([]))
  await expect(bare.act(json("x"))).rejects.toMatchObject(fault(/has no language installed/))
  const service = await piston()
  const greedy = await open("piston", { url: `${service.url}/api/v2` }, { seconds: 4, apiKey: "token-1" })
  await expect(greedy.act(json("x"))).rejects.toMatchObject(fault(/run_timeout cannot exceed/))
  expect(service.requests[0].headers.authorization).toBe("token-1")
})
