/** The built-in tools that a task names, started for one lease. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Environment } from "../environment/environment.ts"
import type { Lease } from "../environment/lease.ts"
import { sandboxFor } from "../environment/needs.ts"
import type { Sandbox } from "../environment/sandbox.ts"
import { offTheClock } from "../environment/stopwatch.ts"
import type { Fault } from "../errors.ts"
import type { Spec } from "../task/schema.ts"
import type { Task } from "../task/task.ts"
import type { Extra, Reader, Step } from "./actions.ts"
import type { Kit, Seat, Session } from "./builtin.ts"
import type { Commons } from "./commons.ts"
import { builtinsOf } from "./named.ts"

export interface Actor extends Reader {
  act(action: string, extra: Extra): Effect.Effect<Step, Fault>
}

export interface Started extends Session, Pick<Kit, "syntax"> {
  /** Its key in the task's `mcpServers`. */
  readonly server: string
  readonly name: string
}

const openKits = (task: Task, spec: Spec, commons: Commons["Service"]) =>
  Effect.forEach(builtinsOf(task.origin, spec), ({ builtin, options, ...names }) =>
    Effect.map(builtin.open(builtin.Options.parse(options), { commons, folder: task.origin.folder }), (kit) => ({
      ...names,
      kit,
    })),
  )

export const startBuiltins = Effect.fnUntraced(function* (
  task: Task,
  spec: Spec,
  environment: Environment,
  commons: Commons["Service"],
  lease: () => Lease,
): Effect.fn.Return<Array<Started>, Fault, Scope.Scope> {
  const kits = yield* openKits(task, spec, commons)
  if (kits.length === 0) return []
  const scope = yield* Scope.fork(yield* Effect.scope)
  let own: Sandbox | undefined
  const openOwn = Effect.gen(function* () {
    own ??= yield* Scope.provide((yield* commons.sandboxes).open(sandboxFor(task, spec)), scope)
    return own
  }).pipe(Semaphore.makeUnsafe(1).withPermit, offTheClock)
  const { hasSandbox } = environment
  const seat: Seat = { lease, hasSandbox, sandbox: hasSandbox ? environment.sandbox : openOwn }
  return yield* Effect.forEach(kits, ({ kit, ...names }) =>
    Effect.map(kit.start(seat), (session) => ({ ...session, ...names, ...(kit.syntax && { syntax: kit.syntax }) })),
  )
})
