/** Reads a file of MCP servers: MCP-Universe's server_list.json, or the `mcpServers` of any client's settings. */
import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import { BadInput, describe } from "../core/errors.ts"
import { explain, parseOptions, problemsOf } from "../core/problems.ts"
import { McpServer } from "../core/task/schema.ts"
import { fill, type Variables } from "../core/task/template.ts"
import { documentOf } from "./document.ts"

/** Entries as a task's `mcpServers` has them, with nothing filled in. A remote one is `shared`. */
export type ServerList = ReadonlyMap<string, Readonly<Record<string, unknown>>>

const Launch = z.object({ command: z.string().default(""), args: z.array(z.unknown()).default([]) })

const UniverseEntry = z.object({
  stdio: Launch.optional(),
  sse: Launch.optional(),
  env: z.unknown().optional(),
  http_url: z.string().optional(),
  headers: z.unknown().optional(),
})

const OURS = ["PORT", "workdir", "taskdir"]

/** MCP-Universe writes a variable as a task writes a row's field. */
function respellVariables(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(respellVariables)
  if (Predicate.isObject(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, respellVariables(item)]))
  if (typeof value !== "string") return value
  return value.replace(/\{\{ *(\w+) *\}\}/g, (whole, name: string) => (OURS.includes(name) ? whole : `\${${name}}`))
}

function fromUniverse({ stdio, sse, env, http_url, headers }: z.output<typeof UniverseEntry>): object {
  if (stdio?.command) return { ...stdio, env }
  if (http_url) return { url: http_url, headers }
  return sse?.command ? { ...sse, env, url: "http://127.0.0.1:{{PORT}}/sse" } : {}
}

/** In a server list, an empty variable counts as unset. */
export const variablesSet = (): Variables =>
  Object.fromEntries(Object.entries(process.env).filter(([, value]) => value))

/** `problems` has a line for each variable that is not set. Only a server that is used needs its own. */
export function fillServer(name: string, entry: unknown, place: Readonly<Record<string, unknown>>) {
  const { value, problems, variables } = fill({ mcpServers: { [name]: entry } }, place, variablesSet())
  return { parsed: McpServer.safeParse(Object(value).mcpServers[name], parseOptions), problems, variables }
}

export const ANYWHERE = { PORT: 1, workdir: "/", taskdir: "/" }

/** It waits for nothing, so it can be run synchronously. */
export const readServerList = Effect.fnUntraced(function* (file: string): Effect.fn.Return<ServerList, BadInput> {
  const text = yield* Effect.try({
    try: () => readFileSync(file, "utf8"),
    catch: (error) =>
      new BadInput({ message: `${file}: ${Object(error).code === "ENOENT" ? "no such file" : describe(error)}.` }),
  })
  const { value, locate } = yield* documentOf(file, text)
  const isMapOfServers = (map: unknown) => Predicate.isObject(map) && Object.values(map).every(Predicate.isObject)
  const inside = ["mcpServers", "servers"].filter((key) => Predicate.isObject(value) && key in value).slice(0, 1)
  const servers = inside.reduce((map, key) => Object(map)[key], value)
  if (!isMapOfServers(servers) || Object.keys(Object(servers)).length === 0)
    return yield* new BadInput({ message: `${locate(inside)}: it must be a map of servers by their names.` })

  const list = new Map<string, Record<string, unknown>>()
  for (const [name, written] of Object.entries(Object(servers) as Record<string, Record<string, unknown>>)) {
    const refuse = ({ issues }: z.ZodError) =>
      new BadInput({ message: explain(problemsOf(issues, [...inside, name]), locate) })
    const universe = ["stdio", "sse", "http_url"].some((key) => key in written) && UniverseEntry.safeParse(written)
    if (universe && !universe.success) return yield* refuse(universe.error)
    const entry = Object(respellVariables(universe ? fromUniverse(universe.data) : written))
    if (entry.disabled === true) continue
    if (entry.url && !entry.command) entry.shared = true
    const { parsed, problems } = fillServer(name, entry, ANYWHERE)
    if (!parsed.success && problems.length === 0) return yield* refuse(parsed.error)
    list.set(name, entry)
  }
  return list
})
