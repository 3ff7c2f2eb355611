/** Several daemons, one of them behind TLS. */
import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { connect, createServer as createPlainServer } from "node:net"
import { join } from "node:path"
import { createServer } from "node:tls"
import * as Effect from "effect/Effect"
import { afterEach, expect, it, onTestFinished, vi } from "vitest"
import { runCommand } from "../../../core/environment/command.ts"
import { Sandboxes } from "../../../core/environment/sandbox.ts"
import { startDocker } from "../../support/daemon.ts"
import { makeImage } from "../../support/image.ts"
import { folderWith, needs } from "../../support/machine.ts"
import { docker } from "../../support/registry.ts"
import { inSandboxes, playIn } from "../../support/sandboxed.ts"
import { call } from "../../support/scripted.ts"

afterEach(() => vi.unstubAllEnvs())

/** The daemon has a network of its own, so its socket gets a front on ours that wants a client's certificate. */
async function behindTls(address) {
  const folder = folderWith()
  const subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
  execFileSync(
    "openssl",
    ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", "cert.pem", ...subject],
    { cwd: folder, stdio: "pipe" },
  )
  execFileSync("cp", ["cert.pem", "ca.pem"], { cwd: folder })
  const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(folder, `${name}.pem`)))
  const front = createServer({ key, cert, ca: cert, requestCert: true, allowHalfOpen: true }, (client) => {
    const daemon = connect({ path: address.slice(7), allowHalfOpen: true })
    client
      .on("error", () => daemon.destroy())
      .pipe(daemon.on("error", () => client.destroy()))
      .pipe(client)
  }).listen(0, "127.0.0.1")
  await once(front, "listening")
  onTestFinished(() => void front.close())
  vi.stubEnv("DOCKER_TLS_VERIFY", "1")
  vi.stubEnv("DOCKER_CERT_PATH", folder)
  return `tcp://127.0.0.1:${front.address().port}`
}

it("a request that the daemon refuses is a fault, not a failed command", async (test) => {
  needs(test, "docker")
  const [path, front] = [process.env.DOCKER_HOST.slice(7), join(folderWith(), "front.sock")]
  let refusing = false
  const proxy = createPlainServer({ allowHalfOpen: true }, (client) => {
    const daemon = connect({ path, allowHalfOpen: true }).on("error", () => client.destroy())
    daemon.pipe(client.on("error", () => daemon.destroy()).on("end", () => daemon.end()))
    client.on("data", (bytes) =>
      refusing && /^POST \S+\/exec\b/.test(bytes)
        ? client.end("HTTP/1.1 500 Busy\r\nContent-Length: 4\r\nConnection: close\r\n\r\nbusy")
        : daemon.write(bytes),
    )
  }).listen(front)
  onTestFinished(() => void proxy.close())
  vi.stubEnv("TILTYARD_CACHE", folderWith())
  vi.stubEnv("DOCKER_HOST", `unix://${front}`)
  const run = (_, { exec }) => {
    refusing = true
    return exec(["true"])
  }
  const file = { mcpServers: {}, sandbox: {}, tools: [{ name: "run", description: "", run }] }
  const settings = { image: makeImage(join(folderWith(), "root")) }
  const { episode } = await playIn("docker", file, [call("run")], { settings, faults: { retries: 0 } })
  expect(episode).toMatchObject({ reward: null, fault: { message: expect.stringMatching(/busy/) } })
})

it("spreads sandboxes over the daemons that answer, and goes on when one is lost", {
  timeout: 180_000,
}, async (test) => {
  needs(test, "docker")
  const [first, second] = [process.env.DOCKER_HOST, await startDocker()]
  onTestFinished(second.stop)
  vi.stubEnv("TILTYARD_CACHE", folderWith())
  vi.stubEnv("DOCKER_HOST", [first, await behindTls(second.address), `unix://${folderWith()}/none`].join())
  const running = async (address) => JSON.parse((await docker("GET /containers/json", {}, address)).text).length

  const work = Effect.gen(function* () {
    const open = (yield* Sandboxes).open({ folder: "/", hidden: [] })
    const sandboxes = yield* Effect.all([open, open, open, open])
    const echoes = yield* Effect.forEach(sandboxes, (sandbox) =>
      Effect.map(runCommand(sandbox, { argv: ["cat"] }, "hi"), ({ stdout }) => stdout),
    )
    expect(echoes).toEqual(["hi", "hi", "hi", "hi"])
    expect(yield* Effect.promise(() => Promise.all([first, second.address].map(running)))).toEqual([2, 2])

    yield* Effect.promise(second.stop)
    expect(yield* Effect.forEach(sandboxes, ({ check }) => Effect.isSuccess(check))).toEqual([true, false, true, false])
    expect(yield* Effect.forEach([open, open, open, open], Effect.isSuccess)).toEqual([true, false, true, true])
  })
  await inSandboxes("docker", work, { image: makeImage(join(folderWith(), "root")) })
  expect(await running(first)).toBe(0)
})
