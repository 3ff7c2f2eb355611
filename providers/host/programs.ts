/** Lets built-in tools run programs on this machine. Each ends with Tiltyard, however that ends. */
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Scope from "effect/Scope"
import type { OnHost } from "../../core/tools/commons.ts"
import { startJanitor } from "../sandboxes/janitor.ts"
import { spawn } from "./spawn.ts"

export const hostPrograms = Effect.gen(function* () {
  const withSpawner = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const scope = yield* Scope.fork(yield* Effect.scope)
  const janitor = yield* Effect.cached(startJanitor.pipe(Scope.provide(scope), withSpawner, Effect.uninterruptible))
  const onHost: OnHost = Effect.fnUntraced(function* (argv, env) {
    const { watch, root } = yield* janitor
    const started = yield* withSpawner(spawn(argv, { ...process.env, TMPDIR: root, ...env }))
    yield* watch(started.pid)
    return started
  })
  return onHost
})
