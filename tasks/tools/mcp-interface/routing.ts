/** Takes a call to the server that it is for. A server that the user named must exist; one that the model did need not. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { withinTime } from "../../../core/environment/stopwatch.ts"
import { str } from "../../../core/episode/python-text.ts"
import { OUT_OF_TIME } from "../../../core/episode/tool-calls.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import type { Extra } from "../../../core/tools/actions.ts"
import type { Answer, Peer, Peers } from "./peers.ts"
import { type Call, isTrue } from "./syntax.ts"

export type Outcome =
  | { readonly answer: Answer }
  /** The call was made, or could have been. The fields are VerlTool's, in its order. */
  | { readonly failure: Readonly<{ error: string } & Record<string, string>> }
  /** The call has no server that it may go to. */
  | { readonly refusal: string }

export interface Routes {
  readonly peers: Peers
  readonly defaultServer: string | undefined
  readonly seconds: number
  /** The names of the tools of a server that is not the task's own, once any episode has reached it. */
  readonly catalogue: Map<string, ReadonlySet<string>>
}

const NAME_A_SERVER =
  "'server' is required in <tool_call> when using MCP gateway. " +
  "Set MCP_GATEWAY_ADDRESS and include a server field (e.g. 'yfinance')."

function allowedBy({ mcp_servers }: Extra): Array<string> {
  const names = [mcp_servers].flat().flatMap((entry) => {
    if (Predicate.isObject(entry)) return isTrue(entry.name) ? str(entry.name) : []
    return typeof entry === "string" ? entry : []
  })
  return [...new Set(names)].sort()
}

const missing = (server: string) =>
  environmentFault(`There is no MCP server "${server}" in the task, in \`servers\` or at MCP_GATEWAY_ADDRESS.`)

const hasTool = Effect.fnUntraced(function* ({ peers, catalogue }: Routes, server: string, tool: string) {
  const isOwn = peers.isOwn(server)
  const known = isOwn ? undefined : catalogue.get(server)
  if (known) return known.has(tool)
  const { tools } = yield* Effect.catchTag(peers.reach(server), "NoSuchServer", () => missing(server))
  const names = new Set(tools.map(({ name }) => name))
  if (!isOwn) catalogue.set(server, names)
  return names.has(tool)
}, Effect.scoped)

const listing = (title: string, entries: ReadonlyArray<readonly [unknown, unknown]>): Answer => ({
  text: [title, ...entries.map(([name, description]) => `- ${name}: ${description ?? ""}`)].join("\n"),
})

const helper = Effect.fnUntraced(function* (peer: Peer, name: string): Effect.fn.Return<Answer, Fault> {
  if (name === "mcp.list_tools")
    return listing(
      "Available tools:",
      peer.tools.map((tool) => [tool.name, tool.description]),
    )
  if (name !== "mcp.list_resources") return { text: `Unknown mcp helper: ${name}`, isError: true }
  const { resources } = yield* Effect.catchTag(peer.resources, "Refused", () => Effect.succeed({ resources: [] }))
  return listing(
    "Available resources:",
    (Array.isArray(resources) ? resources : []).map((each) => [each?.uri || each?.name, each?.description]),
  )
})

export const route = Effect.fnUntraced(function* (
  routes: Routes,
  call: Call,
  extra: Extra,
): Effect.fn.Return<Outcome, Fault> {
  const { peers, defaultServer, seconds } = routes
  const { name, args } = call
  const isHelper = name.startsWith("mcp.")
  const allowed = allowedBy(extra)
  const named = allowed.length > 0 ? allowed : defaultServer ? [defaultServer] : []
  const inArguments = isHelper && Predicate.isObject(args) && typeof args.server === "string" ? args.server : ""
  const asked = call.server ?? (inArguments || undefined)
  if (asked !== undefined && (allowed.length > 0 || isTrue(extra.use_specified_server)) && !allowed.includes(asked))
    return { refusal: `Server '${asked}' not allowed for this task. Allowed: ${str(allowed)}` }

  const candidates = asked !== undefined ? [asked] : named.length > 0 ? named : [...new Set(peers.names())].sort()
  if (candidates.length === 0) return { refusal: "No MCP servers configured for this task." }
  const [server, another] =
    candidates.length === 1
      ? candidates
      : yield* Effect.filter(isHelper ? [] : candidates, (each) => hasTool(routes, each, name), { concurrency: 4 })
  if (server === undefined)
    return { refusal: `Unable to locate tool '${name}'. Specify one of the servers: ${str(candidates)}` }
  const failed = (error: string, error_type: string, at = server): Outcome => ({
    failure: { error, error_type, server: at, tool: name },
  })
  if (another !== undefined) return failed(NAME_A_SERVER, "MCPClientError", "")
  if (!Predicate.isObject(args)) return failed("The arguments must be a JSON object.", "ValidationError")

  const answering = Effect.flatMap(peers.reach(server), (peer) =>
    isHelper ? helper(peer, name) : peer.call(name, args),
  )
  return yield* withinTime(seconds, answering).pipe(
    Effect.scoped,
    Effect.map(({ result }) =>
      Option.isSome(result) ? { answer: result.value } : failed(OUT_OF_TIME, "TimeoutError"),
    ),
    Effect.catchTags({
      Refused: ({ message }) => Effect.succeed(failed(message, "McpError")),
      NoSuchServer({ endpoint }): Effect.Effect<Outcome, Fault> {
        if (named.includes(server)) return missing(server)
        if (!endpoint) return Effect.succeed(failed(`There is no server '${server}'.`, "MCPClientError"))
        const error = `MCP gateway unreachable or server not active: ${endpoint}; HTTP Error 404: Not Found`
        return Effect.succeed({ failure: { error, error_type: "RuntimeError", server, endpoint } })
      },
    }),
  )
})
