/** A real registry that wants a password, with one image in it. */
import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { createServer } from "node:net"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { expect } from "vitest"
import { tarOf } from "../../providers/sandboxes/containers/trees.ts"
import { makeDockerApi } from "../../providers/sandboxes/docker/api.ts"
import { start } from "./cli.ts"
import { makeImage } from "./image.ts"
import { folderWith, onPlatform, root } from "./machine.ts"

export const docker = (route, call, address = process.env.DOCKER_HOST) =>
  onPlatform(Effect.flatMap(makeDockerApi(address), (api) => api.send(route, call)))

const login = { username: "ada", password: "pass:word" }

export async function registryWithImage() {
  const probe = createServer().listen(0, "127.0.0.1")
  await once(probe, "listening")
  const host = `127.0.0.1:${probe.address().port}`
  probe.close()
  const hash = execFileSync(join(root, "node_modules/.bin/bun"), [
    "-p",
    `Bun.password.hashSync("${login.password}", { algorithm: "bcrypt", cost: 4 })`,
  ])
  const folder = folderWith({
    htpasswd: `${login.username}:${hash}`,
    "config.json": JSON.stringify({ auths: { [host]: { auth: btoa(`${login.username}:${login.password}`) } } }),
    "registry.yml": JSON.stringify({
      version: "0.1",
      storage: { filesystem: { rootdirectory: "storage" } },
      http: { addr: host },
      auth: { htpasswd: { realm: "test", path: "htpasswd" } },
    }),
    "image/app/note": "from the registry",
  })
  // The daemon has a loopback of its own, so the same store is served on both.
  const serve = ["docker-registry", "serve", "registry.yml"]
  const servers = [serve, ["nsenter", "-t", process.env.TEST_DOCKER_PID, "-n", ...serve]].map((words) =>
    start(words, { cwd: folder }),
  )
  await expect.poll(() => servers.every(({ output }) => output.stderr.includes("listening on"))).toBe(true)

  const name = `${host}/team/base`
  const image = makeImage(join(folder, "image"))
  const paths = execFileSync("find", ["."], { cwd: image, encoding: "utf8" }).trim().split("\n")
  const query = { fromSrc: "-", repo: name, tag: "latest", changes: 'WORKDIR /app\nENV GREETING="a \\$b"' }
  await docker("POST /images/create", { query, tar: tarOf(image, paths, true) })
  const pushed = await docker(`POST /images/${name}/push`, {
    headers: { "x-registry-auth": btoa(JSON.stringify(login)) },
  })
  expect(pushed.text).toContain("digest: sha256")
  await docker(`DELETE /images/${name}`)

  return {
    name,
    /** A folder for DOCKER_CONFIG. */
    login: folder,
    password: login.password,
    stop: () => Promise.all(servers.map(({ pid, done }) => process.kill(pid) && done)),
  }
}
