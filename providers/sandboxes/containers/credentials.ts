/** The user's login to a registry, from where `docker login` or `podman login` keeps it. */
import { readFileSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as z from "zod"
import { runOnHost } from "../../host/spawn.ts"
import { attempt } from "../host-paths.ts"

interface Credentials {
  readonly username?: string | undefined
  readonly password?: string | undefined
  readonly identitytoken?: string | undefined
}

const HUB = "index.docker.io"

const Config = z.object({
  auths: z
    .record(z.string(), z.object({ auth: z.string().default(""), identitytoken: z.string().optional() }))
    .default({}),
  credHelpers: z.record(z.string(), z.string()).default({}),
  credsStore: z.string().optional(),
})

const FromHelper = z.object({ Username: z.string(), Secret: z.string() })

const hostOf = (address: string): string => address.replace(/^https?:\/\/|\/.*/g, "").replace(/^docker\.io$/, HUB)

export const registryOf = (reference: string): string =>
  /^(localhost|[^/]*[.:][^/]*)\//.test(reference) ? hostOf(reference) : HUB

export const credentialsFor = Effect.fnUntraced(function* (
  reference: string,
): Effect.fn.Return<Credentials | undefined, never, ChildProcessSpawner> {
  const registry = registryOf(reference)
  const { DOCKER_CONFIG, REGISTRY_AUTH_FILE, XDG_RUNTIME_DIR } = process.env
  const files = [
    REGISTRY_AUTH_FILE,
    join(DOCKER_CONFIG || join(homedir(), ".docker"), "config.json"),
    XDG_RUNTIME_DIR && join(XDG_RUNTIME_DIR, "containers", "auth.json"),
    join(homedir(), ".apptainer", "docker-config.json"),
  ]
  for (const file of files) {
    const config = file ? attempt(() => Config.parse(JSON.parse(readFileSync(file, "utf8")))) : undefined
    const helper = config?.credHelpers[registry] ?? config?.credsStore
    const helped = helper ? yield* askHelper(helper, registry === HUB ? `https://${HUB}/v1/` : registry) : undefined
    if (helped) return helped
    const [, saved] = Object.entries(config?.auths ?? {}).find(([address]) => hostOf(address) === registry) ?? []
    const [username, password] = Buffer.from(saved?.auth ?? "", "base64")
      .toString()
      .split(/:(.*)/s)
    if (password || saved?.identitytoken) return { username, password, identitytoken: saved?.identitytoken }
  }
  return undefined
})

const askHelper = (helper: string, address: string) =>
  runOnHost([`docker-credential-${helper}`, "get"], process.env, address).pipe(
    Effect.timeout("1 minute"),
    Effect.map(({ stdout }): Credentials | undefined => {
      const found = attempt(() => FromHelper.parse(JSON.parse(stdout)))
      if (found?.Username === "<token>") return { identitytoken: found.Secret }
      return found && { username: found.Username, password: found.Secret }
    }),
    Effect.orElseSucceed(() => undefined),
  )
