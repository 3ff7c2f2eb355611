/** The gateway, as an outside client meets it: through the command line, with the MCP SDK's own clients. */
import { get } from "node:http"
import { join } from "node:path"
import { Hono } from "hono"
import { expect, it } from "vitest"
import { guarded } from "../../../core/http/guard.ts"
import { runtimes, start } from "../../support/cli.ts"
import { descendantsOf, folderWith, root, stillRunning } from "../../support/machine.ts"
import { withShell } from "../../support/sandboxed.ts"
import { mcpClient, serving } from "../../support/serving.ts"

const serversOf = ({ pid }) => descendantsOf(pid).filter(({ command }) => /^\S*node \S*shell-server/.test(command))

it.for(Object.keys(runtimes))(
  "on %s, lends each client an environment of its own, over both transports",
  async (runtime) => {
    const gateway = await serving({ dataset: [{ n: 1 }, { n: 2 }], files: { note: "row {{n}}" } }, [], { runtime })
    const [first, second] = [
      await gateway.ask("POST", "/leases"),
      await gateway.ask("POST", "/leases", { task: "task/1" }),
    ]
    expect(second).toMatchObject({ status: 201, task: "task/1", instruction: [{ role: "user", content: "Go." }] })
    const [a, alsoA, b] = await Promise.all(
      [first.servers.shell.url, first.servers.shell.sse, second.servers.shell.sse].map(mcpClient),
    )
    expect([await a.say("count"), await alsoA.say("count"), await b.say("count")]).toEqual(["1", "2", "1"])
    expect(await b.say("sh", { line: "cat note" })).toBe("row 2")

    expect(await gateway.ask("DELETE", `/leases/${first.id}`)).toEqual({ status: 204 })
    expect(serversOf(gateway)).toHaveLength(1)
    await expect(a.say("count")).rejects.toThrow(/no such session/)
    const started = descendantsOf(gateway.pid)
    process.kill(gateway.pid, "SIGTERM")
    await gateway.done
    expect(stillRunning(started)).toEqual([])
  },
)

it("gives a session at /<server>/sse or /<server>/mcp an environment for as long as it lasts", async () => {
  const gateway = await serving()
  const [legacy, newer] = [await mcpClient(`${gateway.url}/shell/sse`), await mcpClient(`${gateway.url}/shell/mcp`)]
  expect([await legacy.say("count"), await newer.say("count")]).toEqual(["1", "1"])
  expect(serversOf(gateway)).toHaveLength(2)
  await legacy.client.close()
  await newer.transport.terminateSession()
  await expect.poll(() => serversOf(gateway)).toEqual([])
})

it("takes back a lease that is not renewed, and refuses one past the budget", async () => {
  const gateway = await serving({}, ["--environments", "2"])
  const kept = await gateway.ask("POST", "/leases", { seconds: 5 })
  await gateway.ask("POST", `/leases/${kept.id}/renew`, { seconds: 600 })
  const left = await gateway.ask("POST", "/leases", { seconds: 5 })
  expect(await gateway.ask("POST", "/leases")).toEqual({
    status: 503,
    error: expect.stringMatching(/All 2 environments/),
  })
  await expect.poll(() => serversOf(gateway)).toHaveLength(1)
  expect(await gateway.ask("GET", `/leases/${left.id}`)).toEqual({
    status: 404,
    error: expect.stringMatching(/expired/),
  })
  expect(await gateway.ask("GET", `/leases/${kept.id}`)).toMatchObject({ status: 200 })
})

it("gives a client only what the agent would get", async () => {
  const mcpServers = { shell: { ...withShell.mcpServers.shell, env: { API_KEY: "hunter2hunter2" } } }
  const dataset = [{ seconds: 60 }, { seconds: 0.1 }]
  const gateway = await serving({ dataset, mcpServers, tools: ["sh", "hang"], limits: { toolSeconds: "{{seconds}}" } })
  const { client, say } = await mcpClient(`${gateway.url}/shell/mcp`)
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["sh"])
  await expect(say("count")).rejects.toThrow(/Unknown tool "count"/)
  expect(await say("sh", { line: "echo $API_KEY" })).toBe("[secret]\n")
  const hasty = await mcpClient((await gateway.ask("POST", "/leases", { task: "task/1" })).servers.shell.url)
  await expect(hasty.say("hang")).rejects.toThrow(/ran out of time/)
})

it("names what is wrong with a request", async () => {
  const { ask, url } = await serving({ mcpServers: { broken: { command: "sh", args: ["-c", "echo no module >&2"] } } })
  expect(await ask("POST", "/leases", { second: 1 })).toEqual({
    status: 400,
    error: 'unknown key "second". Did you mean "seconds"?',
  })
  expect(await ask("POST", "/leases", { task: "other" })).toMatchObject({
    status: 404,
    error: expect.stringMatching(/no task "other"/),
  })
  expect(await ask("GET", "/brokn/sse")).toMatchObject({
    status: 404,
    error: expect.stringMatching(/Did you mean "broken"/),
  })
  expect(await ask("POST", "/leases")).toMatchObject({ status: 503, error: expect.stringMatching(/no module/) })
  const statusWith = (headers) =>
    new Promise((done) => get(`${url}/health`, { headers }, (reply) => done(reply.resume().statusCode)))
  expect(await Promise.all([{}, { host: "evil.example" }, { origin: "http://evil.example" }].map(statusWith))).toEqual([
    200, 403, 403,
  ])
})

it("with a token, takes it in a header or in the path", async () => {
  const { url } = await serving({}, [], { env: { TILTYARD_TOKEN: "open-sesame" } })
  const statusOf = async (path, headers) => (await fetch(url + path, { headers })).status
  expect(await statusOf("/tasks")).toBe(401)
  expect(await statusOf("/token/open-sesam/tasks")).toBe(401)
  expect(await statusOf("/tasks", { authorization: "Bearer open-sesame" })).toBe(200)
  expect(await (await mcpClient(`${url}/token/open-sesame/shell/sse`)).say("count")).toBe("1")
})

it("off loopback, takes any Host with the token, and no foreign Origin", async () => {
  const answer = guarded(
    new Hono().get("/", ({ text, env }) => text(env.base)),
    { loopback: false, token: "t0ken" },
  )
  expect(await (await answer(new Request("http://node7:1/token/t0ken/"))).text()).toBe("http://node7:1/token/t0ken")
  expect((await answer(new Request("http://node7:1/"))).status).toBe(401)
  expect(
    (await answer(new Request("http://node7:1/token/t0ken/", { headers: { origin: "http://evil.example" } }))).status,
  ).toBe(403)
})

it("sends only a GET of /token/TOKEN on to its folder, by whatever scheme it came", async () => {
  const answer = guarded(
    new Hono().post("/", async ({ text, req }) => text(await req.text())),
    { loopback: false, token: "t0ken" },
  )
  const posted = await answer(new Request("http://node7:1/token/t0ken", { method: "POST", body: "sent" }))
  expect(await posted.text()).toBe("sent")
  expect((await answer(new Request("http://node7:1/token/t0ken?a=1"))).headers.get("location")).toBe(
    "/token/t0ken/?a=1",
  )
})

it("passes the MCP conformance suite's server scenarios", { timeout: 180_000 }, async (test) => {
  const gateway = await serving({
    mcpServers: { sampler: { command: "node", args: [join(root, "test/support/sampler-server.mjs")] } },
  })
  const { servers } = await gateway.ask("POST", "/leases")
  const words = [join(root, "node_modules/.bin/conformance"), "server", "--url", servers.sampler.url, "--suite", "all"]
  const { code, stdout } = await start(words, { cwd: folderWith() }).done
  await test.annotate(stdout.slice(stdout.indexOf("=== SUMMARY")))
  expect(stdout).toMatch(/Total: [3-9]\d passed, 0 failed/)
  expect(code).toBe(0)
})
