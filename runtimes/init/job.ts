/** From MCP settings to a task file. Nothing is written until its servers have started. */
import { dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { ToolSchema } from "../../core/episode/messages.ts"
import { BadInput, RunFailed } from "../../core/errors.ts"
import { notify, report } from "../../core/progress.ts"
import { mapText } from "../../core/task/secrets.ts"
import { exists, isWithin } from "../../providers/sandboxes/host-paths.ts"
import { taskJsonSchema } from "../../tasks/editor/json-schema.ts"
import { resolveVariables } from "../../tasks/init/client-variables.ts"
import { type Entry, entryOf } from "../../tasks/init/entry.ts"
import { SCHEMA_FILE, taskText } from "../../tasks/init/task-text.ts"
import { VariableNames } from "../../tasks/init/variables.ts"
import { poolOn } from "../jobs.ts"
import { openSandboxes, type SandboxSettings } from "../sandboxes.ts"
import { requireNew, saveSecrets, writeNew, writeSchema } from "./files.ts"
import { probe } from "./probe.ts"
import { readSource, type Source } from "./source.ts"

export interface Options extends Source {
  readonly out?: string | undefined
  readonly force?: boolean
  readonly start?: boolean
  readonly network?: boolean
  readonly saveSecrets?: boolean
  /** An image is also written to the task. */
  readonly startIn: SandboxSettings
}

interface Failure {
  readonly name: string
  readonly error: BadInput | RunFailed
  /** None if the settings could not be read. */
  readonly entry?: Entry
}

const AT_ONCE = 4

export const schemaText = (): string => JSON.stringify(taskJsonSchema())

function refusal(failures: ReadonlyArray<Failure>): BadInput | RunFailed {
  const lines = failures.map(({ name, error }) => `${name}: ${error.message}`)
  const advice = failures.every(({ entry }) => entry) ? " --no-start writes it all the same, for you to mend." : ""
  const message = [...lines, `The task file was not written.${advice}`].join("\n")
  return failures.every(({ error }) => error instanceof BadInput)
    ? new BadInput({ message })
    : new RunFailed({ message })
}

const startAll = Effect.fnUntraced(function* (
  entries: ReadonlyArray<Entry>,
  settings: SandboxSettings,
  sandbox: object,
  folder: string,
) {
  const pool = yield* poolOn(yield* openSandboxes(settings), AT_ONCE)
  yield* report({ type: "phase", name: `starting ${entries.map(({ name }) => name).join(", ")}` })
  const start = (entry: Entry) => Effect.result(Effect.provideContext(probe(entry, sandbox, folder), pool))
  return yield* Effect.forEach(entries, start, { concurrency: AT_ONCE })
}, Effect.scoped)

/** A sandbox shows the project that holds a server's code. Only the secrets of the task's own servers are redacted. */
function warnIfInSight(settings: string | undefined, folder: string, entries: ReadonlyArray<Entry>) {
  const isInSight =
    settings !== undefined &&
    exists(settings) &&
    isWithin(resolve(settings), folder) &&
    entries.some(({ value }) => JSON.stringify(value).includes("{{taskdir}}")) &&
    entries.some(({ variables }) => variables.some(({ value }) => value !== undefined))
  const why = "holds secrets, and lies in the project of a server's code, which an agent with a shell may read"
  return isInSight ? notify(`Warning: ${settings} ${why}. Keep secrets in .env, which is hidden.`) : Effect.void
}

export const initJob = Effect.fnUntraced(function* (options: Options) {
  const { out: file = "task.yaml", force = false, start = true, network, startIn } = options
  yield* requireNew(file, force)
  const folder = dirname(resolve(file))
  const { servers: written, ...source } = yield* readSource(options)
  const client = { ...source, variables: new VariableNames(process.env) }
  // First, so that no server's secret takes the name of a variable that another server reads.
  for (const { entry } of written) mapText(entry, (text) => resolveVariables(text, client))
  const sandbox = { ...(network && { network }), ...(startIn.image && { image: startIn.image }) }

  const entries: Array<Entry> = []
  const failures: Array<Failure> = []
  for (const server of written) {
    const read = yield* Effect.result(entryOf(server, client, folder))
    if (Result.isFailure(read)) failures.push({ name: server.name, error: read.failure })
    else entries.push(read.success)
  }
  for (const { name, notes, warnings } of entries) {
    yield* Effect.forEach(notes, (note) => notify(`${name}: ${note}`))
    yield* Effect.forEach(warnings, (warning) => notify(`Warning: ${name}: ${warning}`))
  }

  const probed = start && entries.length > 0 ? yield* startAll(entries, startIn, sandbox, folder) : []
  const working: Array<{ entry: Entry; tools: ReadonlyArray<ToolSchema> }> = []
  for (const [at, entry] of entries.entries()) {
    const result = probed[at] ?? Result.succeed([])
    if (Result.isFailure(result)) failures.push({ name: entry.name, error: result.failure, entry })
    else working.push({ entry, tools: result.success })
  }
  // One broken server among a client's dozen is no reason to write nothing, unless it was asked for by name.
  if (working.length === 0 || (failures.length > 0 && options.servers?.length)) return yield* refusal(failures)
  yield* Effect.forEach(failures, ({ name, error }) => notify(`Warning: ${name} is left out: ${error.message}`))

  const owners = (tool: string) => working.filter(({ tools }) => tools.some(({ name }) => name === tool)).length
  const servers = working.map(({ entry, tools }) => ({
    entry,
    tools: tools.map((tool) => (owners(tool.name) > 1 ? { ...tool, name: `${entry.name}__${tool.name}` } : tool)),
  }))
  const text = taskText({
    name: (servers.length === 1 && servers[0]?.entry.name.match(/[\p{L}\p{N}_]+/gu)?.join("-")) || "task",
    servers: servers.map(({ entry }) => entry),
    failed: failures.flatMap(({ entry, error }) => (entry ? [{ entry, why: error.message }] : [])),
    tools: servers.flatMap(({ tools }) => tools),
    sandbox,
  })
  const schema = join(dirname(file), SCHEMA_FILE)
  yield* writeNew(file, text, force)
  yield* writeSchema(schema, `${schemaText()}\n`, force)

  yield* warnIfInSight(options.settings, folder, entries)

  const variables = new Set(servers.flatMap(({ entry }) => entry.variables))
  const unset = [...variables].filter(({ name }) => process.env[name] === undefined)
  const saved = options.saveSecrets ? yield* saveSecrets(unset) : []
  return {
    file,
    schema,
    servers: servers.map(({ entry: { name, warnings }, tools }) => ({ name, warnings, ...(start && { tools }) })),
    leftOut: failures.map(({ name, error }) => ({ name, why: error.message })),
    saved,
    toSet: unset
      .filter(({ name }, at) => !saved.includes(name) && unset.findIndex((each) => each.name === name) === at)
      .map(({ name, about, value }) => ({ name, about, inSettings: value !== undefined })),
  }
})

export type Initialised = Effect.Success<ReturnType<typeof initJob>>
