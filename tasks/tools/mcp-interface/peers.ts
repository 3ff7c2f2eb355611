/** The servers that one episode can reach: its task's own, those of a list, and a gateway's. */
import { existsSync } from "node:fs"
import { isAbsolute } from "node:path"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Lease, Tool } from "../../../core/environment/lease.ts"
import { startLocalServer } from "../../../core/environment/local-server.ts"
import { type McpResult, toToolResult } from "../../../core/environment/mcp-client.ts"
import type { Pace } from "../../../core/environment/pace.ts"
import { connectRemoteServer } from "../../../core/environment/remote-server.ts"
import type { Refused, Server } from "../../../core/environment/server.ts"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { problemsOf } from "../../../core/problems.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import { hiding, mapText, type Redact } from "../../../core/task/secrets.ts"
import type { Seat } from "../../../core/tools/builtin.ts"
import { ANYWHERE, fillServer, type ServerList } from "../../server-list.ts"

type Args = Readonly<Record<string, unknown>>

export interface Answer extends ToolResult {
  /** The text as VerlTool joins it, if that differs. */
  readonly joined?: string
}

export interface Peer {
  readonly tools: ReadonlyArray<{ readonly name: string; readonly description?: string | undefined }>
  readonly resources: Effect.Effect<McpResult, Fault | Refused>
  call(name: string, args: Args): Effect.Effect<Answer, Fault | Refused>
}

/** No source has a server of this name. `endpoint` is where the gateway said so. */
class NoSuchServer extends Data.TaggedError("NoSuchServer")<{ readonly endpoint?: string }> {}

interface Sources {
  readonly list: ServerList
  readonly gateway: string | undefined
  readonly pace: Pace
}

export const OWN_TOOL = "call_mcp_tool"
/** Stands for the tools of a task that are functions. */
const FUNCTIONS = "task"

function answerOf(result: McpResult): Answer {
  const texts = Array.isArray(result.content) ? result.content.map((part) => Object(part).text) : []
  const allText = texts.length > 0 && texts.every((text) => typeof text === "string")
  return { ...toToolResult(result), ...(allText && { joined: texts.join("") }) }
}

interface Terms {
  readonly shared: boolean
  readonly redact: Redact
  readonly turn: Effect.Effect<void>
}

function peerOf(lease: Lease, server: Server, { shared, redact, turn }: Terms): Peer {
  const send: Server["send"] = (request) =>
    Effect.mapBoth(server.send(request), {
      onSuccess: (result) => mapText(result, redact) as McpResult,
      onFailure: (error) => Object.assign(error, { message: redact(error.message) }),
    })
  return {
    tools: server.tools.map(({ name, description }) => ({ name, description: redact(description ?? "") })),
    resources: server.about.capabilities.resources ? send({ method: "resources/list" }) : Effect.succeed({}),
    call: Effect.fnUntraced(function* (name, args) {
      yield* offTheClock(turn)
      if (shared && !server.tools.find((tool) => tool.name === name)?.repeatable) lease.onSharedEffect()
      return answerOf(yield* send({ method: "tools/call", params: { name, arguments: args } }))
    }),
  }
}

/** Each has only the tools that the agent is shown. */
function ownPeers(lease: Lease): Map<string, Peer> {
  const others = [...lease.tools.values()].filter(({ home }) => home?.name !== OWN_TOOL)
  const nameOf = ({ home, name }: Tool) => home?.name ?? name
  const peers = [...Map.groupBy(others, ({ home }) => home?.server ?? FUNCTIONS)].map(([owner, shown]) => {
    const server = lease.environment.servers.get(owner)
    const shared = lease.spec.mcpServers[owner]?.shared ?? false
    const whole = server && peerOf(lease, server, { shared, redact: lease.task.redact, turn: Effect.void })
    const peer: Peer = {
      tools: shown.map((tool) => ({ name: nameOf(tool), description: tool.description })),
      resources: whole?.resources ?? Effect.succeed({}),
      call(name, args) {
        const tool = shown.find((each) => nameOf(each) === name)
        if (!tool) return Effect.succeed({ text: `Unknown tool "${name}".`, isError: true })
        const call = whole ? lease.environment.activity.during(owner, whole.call(name, args)) : tool.call(args)
        return Effect.andThen(offTheClock(tool.turn), call)
      },
    }
    return [owner, peer] as const
  })
  return new Map(peers)
}

const startListed = Effect.fnUntraced(function* (seat: Seat, name: string, entry: Args, pace: Pace) {
  const lease = seat.lease()
  const sandbox = entry.command ? yield* seat.sandbox : undefined
  const written = sandbox && /:(\d+)/.exec(String(entry.url))?.[1]
  const PORT = sandbox && entry.url ? yield* sandbox.claimPort(written ? Number(written) : undefined) : 0
  const place = { PORT, workdir: sandbox?.workdir ?? "", taskdir: lease.task.origin.folder }
  const { parsed, problems, variables } = fillServer(name, entry, place)
  if (!parsed.success || problems.length > 0) {
    const [first] = [...problems, ...problemsOf(parsed.error?.issues ?? [])]
    return yield* environmentFault(`Server "${name}" cannot start: ${first?.message}`)
  }
  const { argv, env, endpoint, shared, callsPerSecond } = parsed.data
  // A folder, such as that of a file server, is no secret, and the model has to know it.
  const secrets = [...variables].filter(([, value]) => !(isAbsolute(value) && existsSync(value)))
  const redact = hiding(new Map(secrets), [env, endpoint?.headers])
  const { limits } = lease.spec
  const starting =
    argv && sandbox
      ? startLocalServer({ name, argv, env, endpoint }, sandbox, lease.environment.activity, limits)
      : connectRemoteServer(name, Object(endpoint), limits)
  const server = yield* Effect.mapError(starting, ({ message }) => environmentFault(redact(message)))
  return peerOf(lease, server, { shared, redact, turn: callsPerSecond ? pace(name, callsPerSecond) : Effect.void })
})

/** A session for one call, as VerlTool has it: a gateway holds only so many, and ends those that are idle. */
function throughGateway(lease: Lease, gateway: string, name: string) {
  const url = `${gateway}/${encodeURIComponent(name.toWellFormed())}/sse`
  const redact = hiding(new Map(), [{ token: /\/token\/([^/]+)/.exec(gateway)?.[1] }])
  if (name === "." || name === "..") return new NoSuchServer({ endpoint: redact(url) })
  return connectRemoteServer(name, { url, headers: {}, legacy: true }, lease.spec.limits).pipe(
    offTheClock,
    Effect.mapBoth({
      onSuccess: (server) => peerOf(lease, server, { shared: true, redact, turn: Effect.void }),
      onFailure: ({ message }) =>
        message.endsWith("(404)") ? new NoSuchServer({ endpoint: redact(url) }) : environmentFault(redact(message)),
    }),
  )
}

export const makePeers = Effect.fnUntraced(function* (seat: Seat, { list, gateway, pace }: Sources) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const started = new Map<string, Fiber.Fiber<Peer, Fault>>()
  let known: Map<string, Peer> | undefined
  const own = () => {
    known ??= ownPeers(seat.lease())
    return known
  }

  /** In a fiber of its own, so that a call's end leaves no server half started. */
  const begin = Effect.fnUntraced(function* (name: string, entry: Args) {
    const starting = Effect.interruptible(Scope.provide(startListed(seat, name, entry, pace), scope))
    const fiber = started.get(name) ?? (yield* Effect.forkIn(starting, scope))
    started.set(name, fiber)
    return fiber
  }, Effect.uninterruptible)

  return {
    isOwn: (name: string) => own().has(name),
    /** Less those of the list that lack a variable. */
    names: () => [
      ...own().keys(),
      ...[...list].flatMap(([name, entry]) => (fillServer(name, entry, ANYWHERE).problems.length > 0 ? [] : name)),
    ],
    reach(name: string): Effect.Effect<Peer, Fault | NoSuchServer, Scope.Scope> {
      const [peer, entry] = [own().get(name), list.get(name)]
      if (peer) return Effect.succeed(peer)
      // One that the task has, and shows no tool of, is not to be had in another way.
      if (seat.lease().environment.servers.has(name)) return new NoSuchServer({})
      if (entry) return offTheClock(Effect.flatMap(begin(name, entry), Fiber.join))
      return gateway ? throughGateway(seat.lease(), gateway, name) : new NoSuchServer({})
    },
  }
})

export type Peers = Effect.Success<ReturnType<typeof makePeers>>
