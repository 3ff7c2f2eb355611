/** `mcp_interface`: calls to MCP servers, written as text. */
import { statSync } from "node:fs"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as z from "zod"
import { makePace } from "../../../core/environment/pace.ts"
import { type BadInput, environmentFault } from "../../../core/errors.ts"
import { kept } from "../../../core/kept.ts"
import { closedObject } from "../../../core/problems.ts"
import { Seconds } from "../../../core/task/fields.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import type { Extra, Step } from "../../../core/tools/actions.ts"
import { type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { readServerList, type ServerList } from "../../server-list.ts"
import { extraOf } from "../files/fronts.ts"
import { makePeers, OWN_TOOL } from "./peers.ts"
import { type Outcome, type Routes, route } from "./routing.ts"
import { type Call, dumps, parse, USAGE, wrap } from "./syntax.ts"

const Options = closedObject({
  servers: z.string().min(1).optional(),
  gateway: z
    .url({ protocol: /^https?$/, error: "must be an http or https URL. MCP_GATEWAY_ADDRESS is its default." })
    .or(z.literal(""))
    .prefault(() => process.env.MCP_GATEWAY_ADDRESS ?? "")
    .transform((url) => url.replace(/\/+$/, "")),
  defaultServer: z.string().default(() => process.env.MCP_DEFAULT_SERVER ?? ""),
  seconds: Seconds.optional(),
})

type Options = z.output<typeof Options>

const callTool = declareTool(
  {
    name: OWN_TOOL,
    description:
      "Calls a tool of an MCP server. The names mcp.list_tools and mcp.list_resources list what a server has.",
  },
  z.object({
    name: z.string(),
    arguments: z.record(z.string(), z.unknown()).default({}),
    server: z.string().optional().describe("Needed only if several servers have the tool"),
  }),
)

/** Every row and every lease asks for it. */
let last: { readonly key: string; readonly list: Result.Result<ServerList, BadInput> } | undefined

function listOf({ servers }: Options, folder: string): Result.Result<ServerList, BadInput> {
  if (servers === undefined) return Result.succeed(new Map())
  const file = resolve(folder, servers)
  const key = `${statSync(file, { throwIfNoEntry: false })?.mtimeMs} ${file}`
  if (last?.key !== key) last = { key, list: Effect.runSync(Effect.result(readServerList(file))) }
  return last.list
}

function stepOf(outcome: Outcome, { name }: Call): Step {
  if ("refusal" in outcome)
    return { observation: { obs: "", error: outcome.refusal, tool: name }, done: true, valid: false }
  if ("failure" in outcome) return { observation: wrap(dumps(outcome.failure)), done: false, valid: true }
  const { text, joined = text, end = false, reward } = outcome.answer
  const obs = wrap(joined)
  return { observation: reward === undefined ? obs : { obs, reward }, done: end, valid: true }
}

function resultOf(outcome: Outcome): ToolResult {
  if (!("answer" in outcome))
    return { text: "refusal" in outcome ? outcome.refusal : outcome.failure.error, isError: true }
  const { joined: _, ...result } = outcome.answer
  return result
}

export const mcpInterface: Builtin<Options> = {
  Options,
  check(options, folder) {
    const list = listOf(options, folder)
    return Result.isFailure(list) ? [{ path: ["servers"], message: list.failure.message }] : []
  },
  hidden: ({ servers }) => (servers ? [servers] : []),
  shares: (options, folder) =>
    options.gateway !== "" || [...Result.getOrElse(listOf(options, folder), () => [])].some(([, { shared }]) => shared),
  open: Effect.fnUntraced(function* (options, { commons, folder }) {
    const list = yield* Effect.mapError(Effect.fromResult(listOf(options, folder)), ({ message }) =>
      environmentFault(message),
    )
    const { pace, catalogues } = yield* commons.shared(
      "mcp_interface",
      Effect.sync(() => ({ pace: makePace(), catalogues: new Map<string, Routes["catalogue"]>() })),
    )
    const { servers, gateway, defaultServer } = options
    const key = JSON.stringify([folder, servers, gateway])
    // Rows may each name other servers.
    const catalogue = kept(catalogues, key, () => new Map(), 1024)

    return {
      syntax: {
        usage: USAGE,
        stops: ["</tool_call>"],
        last: true,
        accepts: (action) => Effect.sync(() => parse(action) !== undefined),
      },
      start: Effect.fnUntraced(function* (seat) {
        const peers = yield* makePeers(seat, { list, gateway, pace })
        const send = (call: Call, extra: Extra) => {
          const seconds = options.seconds ?? seat.lease().spec.limits.toolSeconds
          return route({ peers, defaultServer, seconds, catalogue }, call, extra)
        }
        const tool = callTool(({ server, name, arguments: args }) =>
          Effect.map(send({ server: server || undefined, name, args }, extraOf(seat)), resultOf),
        )
        function act(action: string, extra: Extra) {
          const call = parse(action)
          if (!call) return Effect.succeed({ observation: "", done: false, valid: false })
          return Effect.map(send(call, extra), (outcome) => stepOf(outcome, call))
        }
        return { tools: [tool], act }
      }),
    }
  }),
}
