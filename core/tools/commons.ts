/** What the built-in tools of all episodes have in common: indexes, caches, browsers, warm processes. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import { type Process, Sandboxes } from "../environment/sandbox.ts"
import { environmentFault, type Fault } from "../errors.ts"

/** Starts a program of ours or the user's on this machine, unconfined, with our variables and `env`. */
export type OnHost = (
  argv: ReadonlyArray<string>,
  env?: Readonly<Record<string, string>>,
) => Effect.Effect<Process, Fault, Scope.Scope>

export class Commons extends Context.Service<
  Commons,
  {
    /**
     * Makes a thing once for each key, and keeps it as long as the pool. One that failed is made again when next asked
     * for. A key begins with its tool's name, always gives the same type, and must not come from a row.
     */
    shared<A>(key: string, make: Effect.Effect<A, Fault, Scope.Scope>): Effect.Effect<A, Fault>
    readonly onHost: OnHost
    readonly sandboxes: Effect.Effect<Sandboxes["Service"], Fault>
  }
>()("tiltyard/Commons") {}

const noHost: OnHost = () => environmentFault("This tool runs a program, which cannot be done here.")

export const makeCommons = Effect.fnUntraced(function* (onHost: OnHost = noHost) {
  const scope = yield* Effect.scope
  const services = yield* Effect.context()
  const sandboxes = yield* Effect.serviceOption(Sandboxes)
  const made = new Map<string, Deferred.Deferred<unknown, Fault>>()

  /** In a fiber of its own, so that the first caller's leaving does not fail the others. */
  const begin = Effect.fnUntraced(function* (key: string, make: Effect.Effect<unknown, Fault, Scope.Scope>) {
    const known = made.get(key)
    if (known) return known
    const result = Deferred.makeUnsafe<unknown, Fault>()
    made.set(key, result)
    const own = yield* Scope.fork(scope)
    const forget = Effect.suspend(() => {
      made.delete(key)
      return Scope.close(own, Exit.void)
    })
    const making = make.pipe(
      Scope.provide(own),
      Effect.setContext(services),
      Effect.onError(() => forget),
    )
    yield* Effect.forkIn(Deferred.into(Effect.interruptible(making), result), scope)
    return result
  }, Effect.uninterruptible)

  return Commons.of({
    shared: <A>(key: string, make: Effect.Effect<A, Fault, Scope.Scope>) =>
      Effect.flatMap(begin(key, make), (result) => Deferred.await(result as Deferred.Deferred<A, Fault>)),
    onHost,
    sandboxes: Option.isSome(sandboxes)
      ? Effect.succeed(sandboxes.value)
      : Effect.fail(environmentFault("This tool needs a sandbox, and no provider was given.")),
  })
})
