/** One of MCP-Universe's tasks as one of ours. Only the server list's entries are filled as templates of ours. */
import { existsSync, statSync } from "node:fs"
import { isAbsolute } from "node:path"
import * as Predicate from "effect/Predicate"
import { fieldName, type Problem, parseOptions, problemsOf, suggest } from "../../../core/problems.ts"
import { problemsWithEvaluators } from "../../../core/task/evaluators/checks.ts"
import type { Row } from "../../../core/task/functions.ts"
import { SECRET_NAME } from "../../../core/task/secrets.ts"
import { Computed, type Filled, fill } from "../../../core/task/template.ts"
import type { Supplied } from "../../functions/operators.ts"
import { chain } from "../../rewards/chain/chain.ts"
import { ANYWHERE, type ServerList, variablesSet } from "../../server-list.ts"
import { inAscii } from "../../tools/text.ts"
import { hooksOf, problemsWithHooks } from "./hooks.ts"
import { problemsWithPermissions } from "./permissions.ts"
import { type Agent, UniverseTask } from "./shapes.ts"
import { withVariables } from "./variables.ts"

interface Setting {
  readonly agent: Agent
  readonly list: ServerList | undefined
  /** The servers that may use the network. Missing until the user has said. */
  readonly online: ReadonlyArray<string> | undefined
  readonly supplied: Supplied
}

/** The programs in MCP-Universe's own list that need the network and no key. */
const ONLINE =
  /mcpuniverse\.mcp\.servers\.(?!date|echo)|mcp_server_fetch|playwright\/mcp|chrome-devtools|mcp-remote|postgres/

const variablesIn = (entry: unknown) =>
  [...JSON.stringify(entry ?? {}).matchAll(/\$\{(\w+)/g)].map(([, name = ""]) => name)

const seemsOnline = (entry: Row) =>
  Boolean(entry.command) &&
  (ONLINE.test(JSON.stringify(entry)) || variablesIn(entry).some((name) => SECRET_NAME.test(name)))

/** Tools name the folders that they were started on, and the agent must be able to read that. */
const isPath = (name: string, value: string) => !SECRET_NAME.test(name) && isAbsolute(value) && existsSync(value)

/** There a server writes to such a folder. Here every write would fail, or be seen by other episodes. */
export const warningsOfFolders = (list: ServerList | undefined): Array<string> =>
  [...(list ?? [])].flatMap(([server, { args }]) =>
    variablesIn(args)
      .filter((name) => isPath(name, process.env[name] ?? "") && statSync(process.env[name] ?? "").isDirectory())
      .map(
        (name) =>
          `Warning: to the server "${server}", the folder of ${name} is read-only, or under --sandbox process shared by all episodes. {{workdir}} in its place gives each episode a folder of its own.`,
      ),
  )

/** Operators of a domain may ask its services many questions. */
const EVALUATOR_SECONDS = 300

const notListed = (name: string, list: ServerList | undefined) =>
  list
    ? `--servers has no server "${name}".${suggest(name, [...list.keys()])}`
    : `it needs the server "${name}". Give MCP-Universe's server_list.json with --servers FILE.`

function serversOf(task: UniverseTask, agent: Agent) {
  const isOwn = task.use_specified_server || (agent.use_sample_servers && task.mcp_servers.length > 0)
  return isOwn || agent.mcp_servers.length === 0 ? task.mcp_servers : agent.mcp_servers
}

/** `json.dumps(value, indent=2)`. */
const indented = (value: unknown) => inAscii(JSON.stringify(value, null, 2))

/** The `instruction` of an RL dataset is no template there either. */
function promptOf({ instruction, question, output_format: format }: UniverseTask, into: Omit<Filled, "value">): string {
  const asked = instruction || String(withVariables(question, ["question"], into))
  if (!format || (Predicate.isObjectOrArray(format) && Object.keys(format).length === 0)) return asked
  return `${asked}\n\n${instruction ? "Output format:" : "Answer with JSON alone, in this format:"}\n${indented(format)}`
}

function sandboxOf(
  { dockerfile_path, build_args, env_pool: own }: UniverseTask,
  { env_pool: common }: Agent,
  network: boolean,
) {
  const dockerfile = dockerfile_path || own.dockerfile_path || common.dockerfile_path
  const [cpus, memory] = [own.cpu_limit ?? common.cpu_limit, own.memory_limit ?? common.memory_limit]
  const options = {
    ...(dockerfile && { dockerfile, context: own.build_context || common.build_context || ".", buildArgs: build_args }),
    ...(cpus && { cpus }),
    ...(memory && { memory }),
    ...(network && { network }),
  }
  return Object.keys(options).length > 0 ? options : undefined
}

export function converter({ agent, list, online, supplied }: Setting) {
  const set = variablesSet()

  function convert(task: UniverseTask, place: Row) {
    const uses = serversOf(task, agent)
    const entries = uses.flatMap(({ name }) => {
      const entry = list?.get(name)
      return entry ? [[name, online?.includes(name) ? { ...entry, shared: true } : entry] as const] : []
    })
    const { value, ...into } = fill({ mcpServers: Object.fromEntries(entries) }, place, set)
    for (const [name, text] of into.variables) if (isPath(name, text)) into.variables.delete(name)
    const content = promptOf(task, into)
    const network = entries.some(([name, { command }]) => command && online?.includes(name))
    const spec = {
      mcpServers: Predicate.isObject(value) ? value.mcpServers : {},
      instruction: [
        ...(agent.instruction ? [{ role: "system", content: agent.instruction }] : []),
        { role: "user", content },
      ],
      tools: uses.some(({ tools }) => tools)
        ? uses.flatMap(({ name, tools }) => (tools ?? ["*"]).map((tool) => `${name}__${tool}`))
        : undefined,
      sandbox: sandboxOf(task, agent, network),
      hooks: hooksOf(task, uses, supplied, new Set(variablesIn(entries))),
      evaluators: task.evaluators.map(({ value, op_args, ...rest }, at) => ({
        type: "chain",
        ...rest,
        seconds: EVALUATOR_SECONDS,
        operators: () => supplied,
        value: withVariables(value, ["evaluators", at, "value"], into),
        op_args: withVariables(op_args, ["evaluators", at, "op_args"], into),
      })),
    }
    return { spec, uses, ...into }
  }

  /** All that is wrong with a task, in its own words, with what it lacks first. */
  function problemsWith(row: unknown): Array<Problem> {
    const { data: task, error } = UniverseTask.safeParse(row, parseOptions)
    if (error) return problemsOf(error.issues)
    const { spec, uses, problems } = convert(task, ANYWHERE)
    const isUnfilled = (at: number) => problems.some(({ path }) => path[0] === "evaluators" && path[1] === at)
    const ofServers = uses.flatMap(({ name }, at) => {
      const [entry, path] = [list?.get(name), ["mcp_servers", at]]
      const refuse = (why: string) => [{ path, message: `${fieldName(path)}: ${why}` }]
      if (!entry) return refuse(notListed(name, list))
      const unset = problems.filter(({ path }) => path[0] === "mcpServers" && path[1] === name)
      const why = `"${name}" seems to need the network, where episodes cannot be kept apart. Accept that with --online ${name}, or run without it with --online none.`
      return [
        ...unset.flatMap(({ message }) => refuse(`for "${name}", ${message.slice(message.indexOf(": ") + 2)}`)),
        ...(!online && seemsOnline(entry) ? refuse(why) : []),
      ]
    })
    const parsed = spec.evaluators.map((options) => chain.safeParse(options, parseOptions))
    const evaluators = parsed.flatMap(({ data }) => data ?? [])
    return [
      ...parsed.flatMap(({ error }, at) =>
        problemsOf(error?.issues ?? [], ["evaluators", at]).filter(
          ({ path }) => !isUnfilled(at) || path[2] === "op" || path[2] === "func",
        ),
      ),
      ...(evaluators.length === parsed.length ? problemsWithEvaluators(evaluators, ".") : []),
      ...problemsWithHooks(task, uses, supplied),
      ...((task.instruction || task.question).trim() ? [] : [{ path: ["question"], message: "question: is empty." }]),
      ...uses.flatMap(problemsWithPermissions),
      ...ofServers,
      ...problems.filter(({ path }) => path[0] !== "mcpServers"),
    ]
  }

  const converted = new WeakMap<Row, ReturnType<typeof convert>>()
  const marks = JSON.stringify([...(list?.values() ?? [])]).match(/\{\{ *(PORT|workdir) *\}\}/g) ?? []
  // A resumed run knows its task by this.
  const from = JSON.stringify(["{{evaluators}}", agent.instruction, agent.mcp_servers])
  const computed = (key: keyof ReturnType<typeof convert>["spec"]) =>
    new Computed(key === "mcpServers" ? from + marks.join("") : from, (fields) => {
      const { PORT, workdir, taskdir } = fields
      const whole = converted.get(fields) ?? convert(UniverseTask.parse(fields), { PORT, workdir, taskdir })
      converted.set(fields, whole)
      return { value: whole.spec[key], problems: whole.problems, variables: whole.variables }
    })
  const keys = ["instruction", "mcpServers", "tools", "sandbox", "hooks", "evaluators"] as const
  return { problemsWith, template: Object.fromEntries(keys.map((key) => [key, computed(key)])) }
}
