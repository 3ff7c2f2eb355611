/** What a task needs of an environment, and which tasks can use each other's. */
import type { Evaluator } from "../task/evaluators/evaluator.ts"
import type { Spec } from "../task/schema.ts"
import type { Task } from "../task/task.ts"
import { builtinsOf } from "../tools/named.ts"
import type { SandboxRequest } from "./sandbox.ts"

export const isReusable = (spec: Spec): boolean => spec.stateless || spec.hooks.reset !== undefined

function needsSandbox(task: Task, spec: Spec): boolean {
  return (
    task.origin.usesWorkdir ||
    spec.sandbox !== undefined ||
    spec.files !== undefined ||
    Object.keys(spec.services).length > 0 ||
    Object.values(spec.mcpServers).some((server) => server.argv) ||
    builtinsOf(task.origin, spec).some(({ builtin }) => builtin.runsCode === "environment") ||
    Object.values(spec.hooks).some((hook) => hook?.some((step) => "run" in step)) ||
    spec.evaluators.some(({ argv, runsCode }: Evaluator) => argv || runsCode === "environment")
  )
}

export function sandboxFor({ origin: { folder, hidden } }: Task, spec: Spec): SandboxRequest {
  return { ...spec.sandbox, folder, hidden, reusable: isReusable(spec) }
}

/** The sandbox that a task needs, if any. */
export const sandboxRequest = (task: Task, spec: Spec): SandboxRequest | undefined =>
  needsSandbox(task, spec) ? sandboxFor(task, spec) : undefined

/** Built-in tools belong to a lease, and not to its environment. */
export const serversOf = (spec: Spec) => Object.entries(spec.mcpServers).filter(([, { builtin }]) => !builtin)

/**
 * What an environment is made of. Tasks with equal keys, from one file, can use each other's. Files count unless the
 * task allows reuse, since a server may read them as it starts.
 */
export function environmentKey(task: Task, spec: Spec): string {
  const { services, limits, files } = spec
  return JSON.stringify([
    needsSandbox(task, spec),
    spec.sandbox,
    services,
    serversOf(spec),
    limits.outputBytes,
    isReusable(spec) || files,
  ])
}
