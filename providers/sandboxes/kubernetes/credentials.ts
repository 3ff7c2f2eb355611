/** Which cluster to use and how to prove who we are: from a kubeconfig, or else from the pod that we run in. */
import { existsSync, readFileSync } from "node:fs"
import { homedir } from "node:os"
import { delimiter, dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import { parse } from "yaml"
import * as z from "zod"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import { fromPlugin, Plugin, type Proof } from "./plugin.ts"

export interface Cluster {
  readonly server: URL
  readonly namespace: string
  readonly ca?: string | undefined
  readonly serverName?: string | undefined
  readonly insecure?: boolean | undefined
  /** Asked for each request, since tokens are rotated. `stale` is one that was just refused. */
  proof(stale?: Proof): Effect.Effect<Proof, Fault>
}

const text = z.string().nullish()

const entries = <Key extends string, Shape extends z.ZodRawShape>(key: Key, shape: Shape) =>
  z
    .array(z.looseObject({ name: z.string() }))
    .nullish()
    .transform((list) => (list ?? []).map((entry) => ({ name: entry.name, value: entry[key] ?? {} })))
    .pipe(z.array(z.object({ name: z.string(), value: z.looseObject(shape) })))

const Kubeconfig = z.object({
  "current-context": text,
  contexts: entries("context", { cluster: text, user: text, namespace: text }),
  clusters: entries("cluster", {
    server: text,
    "tls-server-name": text,
    "insecure-skip-tls-verify": z.boolean().nullish(),
  }),
  users: entries("user", { token: text, tokenFile: text, exec: Plugin.nullish() }),
})

/** Ignoring one of these would reach another server, or act as someone else. */
const UNSUPPORTED = ["proxy-url", "auth-provider", "username", "as"]

const ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"

const reading = <A>(what: string, work: () => A) =>
  Effect.try({
    try: work,
    catch: (error) =>
      environmentFault(
        `${what}: ${error instanceof z.ZodError ? z.prettifyError(error) : describe(error).split("\n")[0]}`,
      ),
  })

const read = (file: string) => readFileSync(file, "utf8")

const tokenIn = (file: string) => reading("The token cannot be read", () => ({ token: read(file).trim() }))

/** As for kubectl, the first file to name a thing wins, and its paths are relative to it. */
const fromFiles = Effect.fnUntraced(function* (files: ReadonlyArray<string>, wanted?: string) {
  const configs = yield* Effect.forEach(files, (file) =>
    reading(`${file} is no kubeconfig`, () => ({ ...Kubeconfig.parse(parse(read(file)) ?? {}), at: dirname(file) })),
  )
  function named<A>(
    kind: string,
    name: string,
    list: (config: (typeof configs)[number]) => Array<{ name: string; value: A }>,
  ) {
    const all = configs.flatMap((config) => list(config).map((entry) => ({ ...entry, at: config.at })))
    const found = all.find((entry) => entry.name === name)
    const known = all.map((entry) => entry.name).join(", ") || "none"
    return found
      ? Effect.succeed(found)
      : environmentFault(`${files.join(", ")} has no ${kind} "${name}". It has: ${known}.`)
  }
  const current = wanted ?? configs.map((config) => config["current-context"]).find(Boolean) ?? ""
  if (!current) return yield* environmentFault(`${files.join(", ")} has no current-context. Set kubernetes.context.`)
  const { value: context } = yield* named("context", current, ({ contexts }) => contexts)
  const cluster = yield* named("cluster", context.cluster ?? "", ({ clusters }) => clusters)
  const user = context.user ? yield* named("user", context.user, ({ users }) => users) : undefined
  const refused = UNSUPPORTED.find((key) => cluster.value[key] || user?.value[key])
  if (refused)
    return yield* environmentFault(`The context "${current}" uses ${refused}, which Tiltyard does not support.`)

  const pem = (entry: { value: Record<string, unknown>; at: string } | undefined, key: string) =>
    reading(`The kubeconfig's ${key} cannot be read`, () => {
      const [data, file] = [entry?.value[`${key}-data`], entry?.value[key]]
      if (data) return Buffer.from(String(data), "base64").toString()
      return entry && file ? read(resolve(entry.at, String(file))) : undefined
    })
  const { token, tokenFile, exec } = user?.value ?? {}
  const fixed = Effect.all({ cert: pem(user, "client-certificate"), key: pem(user, "client-key") })
  const bearer =
    user && tokenFile ? tokenIn(resolve(user.at, tokenFile)) : Effect.succeed({ token: token ?? undefined })
  return {
    server: yield* reading(`The cluster "${cluster.name}" has no server`, () => new URL(cluster.value.server ?? "")),
    namespace: context.namespace || "default",
    ca: yield* pem(cluster, "certificate-authority"),
    serverName: cluster.value["tls-server-name"] ?? undefined,
    insecure: cluster.value["insecure-skip-tls-verify"] ?? undefined,
    proof:
      user && exec ? yield* fromPlugin(exec, user.at) : () => Effect.zipWith(fixed, bearer, (a, b) => ({ ...a, ...b })),
  } satisfies Cluster
})

export const findCluster = Effect.fnUntraced(function* (
  context?: string,
): Effect.fn.Return<Cluster, Fault, ChildProcessSpawner> {
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env
  const named = KUBECONFIG ? KUBECONFIG.split(delimiter) : [join(homedir(), ".kube", "config")]
  const files = named.filter((file) => existsSync(file))
  if (files.length > 0) return yield* fromFiles(files, context)
  if (KUBECONFIG || context || !host) return yield* environmentFault(`there is no kubeconfig at ${named.join(" or ")}`)
  return yield* reading("This pod has no service account", () => ({
    server: new URL(`https://${host.includes(":") ? `[${host}]` : host}:${port}`),
    namespace: read(join(ACCOUNT, "namespace")).trim(),
    ca: read(join(ACCOUNT, "ca.crt")),
    proof: () => tokenIn(join(ACCOUNT, "token")),
  }))
})
