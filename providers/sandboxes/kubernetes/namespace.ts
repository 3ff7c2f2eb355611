/** What must hold in the namespace before any pod is made. */
import { isDeepStrictEqual } from "node:util"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { KubeApi } from "./api.ts"
import { DENY_ALL } from "./manifest.ts"

/** The same as the Role in deploy/rbac.yaml. */
export const PERMISSIONS = [
  { group: "", resource: "pods", verbs: ["create", "get", "watch", "delete"] },
  { group: "", resource: "pods/log", verbs: ["get"] },
  // Before Kubernetes 1.35 a WebSocket needs only `get`.
  { group: "", resource: "pods/exec", verbs: ["get", "create"] },
  { group: "", resource: "pods/ephemeralcontainers", verbs: ["patch"] },
  { group: "batch", resource: "jobs", verbs: ["create", "list", "patch", "delete"] },
  { group: "networking.k8s.io", resource: "networkpolicies", verbs: ["get"], name: DENY_ALL.metadata.name },
]

const Review = z.object({ status: z.object({ allowed: z.boolean() }) })
const Version = z.object({ major: z.string(), minor: z.string() })
const Policy = z.object({ spec: z.unknown() })

const checkVersion = Effect.fnUntraced(function* (api: KubeApi) {
  const { major, minor } = yield* api.ask("GET /version", Version)
  if (major === "1" && Number.parseInt(minor, 10) < 30)
    return yield* api.failed(`it is version ${major}.${minor}, and 1.30 or later is needed`)
})

const checkPermissions = Effect.fnUntraced(function* (api: KubeApi) {
  const wanted = PERMISSIONS.flatMap(({ verbs, ...what }) => verbs.map((verb) => ({ ...what, verb })))
  const isRefused = Effect.fnUntraced(function* (asked: (typeof wanted)[number]) {
    const [resource, subresource] = asked.resource.split("/")
    const json = { spec: { resourceAttributes: { ...asked, resource, subresource, namespace: api.namespace } } }
    const { status } = yield* api.ask("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Review, { json })
    return !status.allowed
  })
  const refused = yield* Effect.filter(wanted, isRefused, { concurrency: 4 })
  const list = refused.map(({ verb, resource }) => `${verb} ${resource}`).join(", ")
  if (list)
    return yield* api.failed(`in the namespace ${api.namespace}, this account may not ${list}. Apply deploy/rbac.yaml`)
})

/** One policy serves every run, and stays. An account that may make it need not wait for someone else to. */
const checkPolicy = Effect.fnUntraced(function* (api: KubeApi) {
  const { name } = DENY_ALL.metadata
  const { status, text } = yield* api.send(`GET ${api.policies}/${name}`, { allow: [404] })
  if (status === 404) {
    const made = yield* api.send(`POST ${api.policies}`, { json: DENY_ALL, allow: [403, 409] })
    if (made.status !== 403) return
    return yield* api.failed(`the namespace ${api.namespace} lacks the network policy ${name}. Apply deploy/rbac.yaml`)
  }
  if (!isDeepStrictEqual((yield* api.parse(Policy, text)).spec, DENY_ALL.spec))
    return yield* api.failed(`the network policy ${name} has been changed. Apply deploy/rbac.yaml, or delete it`)
})

export const checkNamespace = (api: KubeApi) =>
  Effect.forEach([checkVersion, checkPermissions, checkPolicy], (check) => check(api), { discard: true })
