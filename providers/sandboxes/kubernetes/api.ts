/** One namespace of a cluster, through its API server. */
import { once } from "node:events"
import { connect, isIP, type Socket } from "node:net"
import { connect as connectTls } from "node:tls"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as z from "zod"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import type { KubernetesSettings } from "../../../core/run/cluster-settings.ts"
import { messageIn, openHttp, readWhole } from "../containers/http.ts"
import { type Cluster, findCluster } from "./credentials.ts"
import type { Proof } from "./plugin.ts"

export interface Call {
  readonly query?: Readonly<Record<string, string>>
  readonly json?: unknown
  /** Statuses of failure that the caller deals with. */
  readonly allow?: ReadonlyArray<number>
}

const PATIENCE_SECONDS = 20
const TRIES = 3
/** A busy server is back-pressure, and gets a few minutes. */
const MOST_WAITS = 100
const [UNAUTHORIZED, TOO_MANY] = [401, 429]

async function dial({ server, ca, serverName, insecure }: Cluster, { cert, key }: Proof): Promise<Socket> {
  const [host, secure] = [server.hostname.replace(/^\[|\]$/g, ""), server.protocol === "https:"]
  const to = { host, port: Number(server.port || (secure ? 443 : 80)) }
  const servername = serverName ?? (isIP(host) ? undefined : host)
  const tls = { ...(ca && { ca }), ...(cert && key && { cert, key }), ...(servername && { servername }) }
  const socket = secure ? connectTls({ ...to, ...tls, rejectUnauthorized: !insecure }) : connect(to)
  const late = setTimeout(() => socket.destroy(new Error("no answer")), PATIENCE_SECONDS * 1000)
  await once(socket, secure ? "secureConnect" : "connect").finally(() => clearTimeout(late))
  return socket
    .setNoDelay(true)
    .setKeepAlive(true, 30_000)
    .on("error", () => {})
}

export const makeKubeApi = Effect.fnUntraced(function* (settings: Pick<KubernetesSettings, "context" | "namespace">) {
  const cluster = yield* findCluster(settings.context)
  const { server } = cluster
  const namespace = settings.namespace ?? cluster.namespace
  const failed = (error: unknown) => environmentFault(`Kubernetes at ${server.host}: ${describe(error)}`)
  const inTime = <A, R>(work: Effect.Effect<A, Fault, R>) =>
    Effect.timeoutOrElse(work, {
      duration: PATIENCE_SECONDS * 1000,
      orElse: () => failed(`no answer in ${PATIENCE_SECONDS} s`),
    })
  let latest = yield* cluster.proof()
  const { request, parse } = yield* openHttp(server.host, () => dial(cluster, latest), failed)

  /** A proxy in front of the API server may put a path before ours. */
  const target = (path: string, query: string) => `${server.pathname.replace(/\/$/, "")}${path}?${query}`
  const authorize = (stale?: Proof) =>
    Effect.map(cluster.proof(stale), (proof): Record<string, string> => {
      latest = proof
      return proof.token ? { authorization: `Bearer ${proof.token}` } : {}
    })

  /** Its body can be read for as long as the scope lasts. */
  const stream = Effect.fnUntraced(function* (route: string, { query, json }: Call = {}, stale?: Proof) {
    const [method = "", path = ""] = route.split(" ")
    const type = method === "PATCH" ? "application/strategic-merge-patch+json" : "application/json"
    return yield* request({
      method,
      path: target(path, String(new URLSearchParams(query))),
      headers: { "content-type": type, "user-agent": "tiltyard", ...(yield* authorize(stale)) },
      body: json === undefined ? null : JSON.stringify(json),
    })
  })

  /** Everything that we make has a name of our choosing, so any call may be made twice. */
  const send = Effect.fnUntraced(function* (route: string, call: Call = {}) {
    let [tries, waits] = [0, 0]
    let stale: Proof | undefined
    while (true) {
      const sending = stream(route, call, stale).pipe(Effect.flatMap(readWhole), Effect.scoped, inTime)
      const result = yield* Effect.result(sending)
      if (Result.isFailure(result)) {
        if (++tries === TRIES) return yield* result.failure
      } else {
        const { status, text } = result.success
        if (status < 400 || call.allow?.includes(status)) return result.success
        const mayPass = status >= 500 || status === UNAUTHORIZED
        const again = status === TOO_MANY ? waits++ < MOST_WAITS : mayPass && ++tries < TRIES
        if (!again) return yield* failed(messageIn(text))
      }
      const status = Result.getOrUndefined(result)?.status
      stale = status === UNAUTHORIZED ? latest : undefined
      yield* Effect.sleep(500 + Math.random() * (status === TOO_MANY ? 2000 : 500))
    }
  })

  /** Sends the head of a request on a connection of its own. */
  const upgrade = Effect.fnUntraced(function* (path: string, query: string, headers: Record<string, string>) {
    const all = { host: server.host, "user-agent": "tiltyard", ...headers, ...(yield* authorize()) }
    const dialing = dial(cluster, latest)
    const hangUp = () => dialing.then((socket) => socket.destroy()).catch(() => {})
    yield* Effect.addFinalizer(() => Effect.sync(() => void hangUp()))
    const socket = yield* Effect.tryPromise({ try: () => dialing, catch: failed })
    const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`)
    socket.write(`GET ${target(path, query)} HTTP/1.1\r\n${lines.join("")}\r\n`)
    return socket
  })

  return {
    namespace,
    pods: `/api/v1/namespaces/${namespace}/pods`,
    jobs: `/apis/batch/v1/namespaces/${namespace}/jobs`,
    policies: `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies`,
    failed,
    inTime,
    stream,
    send,
    parse,
    ask: <A>(route: string, schema: z.ZodType<A>, call?: Call) =>
      Effect.flatMap(send(route, call), ({ text }) => parse(schema, text)),
    upgrade,
  }
})

export type KubeApi = Effect.Success<ReturnType<typeof makeKubeApi>>
