/** Calls a task's own function with promises in place of Effects, and sorts out whose failure a throw is. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { describe, Fault } from "../errors.ts"
import { inAnyCase } from "../task/columns.ts"
import { staysInside } from "../task/fields.ts"
import type { Row, TaskContext } from "../task/functions.ts"
import { describeExit, KEPT_CHARACTERS, runCommand } from "./command.ts"
import { callTool, type Lease } from "./lease.ts"

export class Threw extends Data.TaggedError("Threw")<{ readonly message: string }> {}

const INSIDE = Symbol("inside")

type Inside = <A>(use: (lease: Lease) => Effect.Effect<A, Error>) => Promise<A>

/** For a function of ours that stands in for one of the task's. Its faults count, whoever catches them. */
export const withLease = <A>(context: TaskContext, use: (lease: Lease) => Effect.Effect<A, Error>): Promise<A> =>
  (Reflect.get(context, INSIDE) as Inside)(use)

export const callFunction = <A>(
  lease: Lease,
  by: Fault["by"],
  run: (context: TaskContext) => A | Promise<A>,
): Effect.Effect<A, Fault | Threw> =>
  Effect.contextWith((services: Context.Context<never>) =>
    Effect.callback<A, Fault | Threw>((resume) => {
      const call = new Call(lease, services)
      const succeed = (value: A) => resume(call.fault ?? Effect.succeed(value))
      const fail = (error: unknown) => resume(call.fault ?? sortOut(error, by))
      const clock = Context.get(services, Clock.Clock)
      const began = clock.currentTimeMillisUnsafe()
      const returned = orRejected(() => run(contextOf(lease, call)))
      // A time limit is looked at only once its work waits. What took no time is spared that.
      if (!Predicate.isPromiseLike(returned) && clock.currentTimeMillisUnsafe() === began) succeed(returned)
      else Promise.resolve(returned).then(succeed, fail)
      return Effect.sync(() => {
        call.timeUp.abort()
        lease.environment.spoil()
      })
    }),
  )

function orRejected<A>(run: () => A): A | Promise<never> {
  try {
    return run()
  } catch (error) {
    return Promise.reject(error)
  }
}

const sortOut = (error: unknown, by: Fault["by"]): Fault | Threw =>
  // By name: the task may have imported another copy of the class.
  error instanceof Error && error.name === "Unavailable"
    ? new Fault({ by, message: describe(error) })
    : new Threw({ message: describe(error) })

/** One call's way back into Effect. Its signal costs more than most calls do, so it is made only when asked for. */
class Call {
  /** Remembered here, since the function may catch it and carry on to a score. */
  fault: Fault | undefined
  readonly timeUp = new AbortController()
  readonly #lease: Lease
  readonly #services: Context.Context<never>
  #signal: AbortSignal | undefined

  constructor(lease: Lease, services: Context.Context<never>) {
    this.#lease = lease
    this.#services = services
  }

  /** A function that runs on must not act in the next episode. */
  get signal(): AbortSignal {
    this.#signal ??= AbortSignal.any([this.timeUp.signal, this.#lease.over.signal])
    return this.#signal
  }

  async promise<A>(work: Effect.Effect<A, Error>): Promise<A> {
    const { signal } = this
    signal.throwIfAborted()
    const remembered = Effect.tapError(work, (error) =>
      Effect.sync(() => {
        if (error instanceof Fault) this.fault ??= error
      }),
    )
    return Effect.runPromiseWith(this.#services)(remembered, { signal })
  }
}

function contextOf(lease: Lease, call: Call): TaskContext & { readonly [INSIDE]: Inside } {
  const promise = <A>(work: Effect.Effect<A, Error>) => call.promise(work)
  let row: Row | undefined
  let signal: AbortSignal | undefined
  const exec: TaskContext["exec"] = (argv, options) =>
    promise(Effect.flatMap(lease.workplace, (place) => runCommand(place, { argv }, options?.input)))
  return {
    [INSIDE]: (use) => promise(use(lease)),
    get row() {
      row ??= inAnyCase(structuredClone(lease.task.row))
      return row
    },
    set row(other) {
      row = other
    },
    // Read only when asked for, which is how a stored episode finds out that the function needs its environment.
    get state() {
      return lease.state
    },
    get workdir() {
      return lease.environment.place.workdir
    },
    get signal() {
      return signal ?? call.signal
    },
    set signal(other) {
      signal = other
    },
    exec,
    callTool: (name, args = {}) => promise(callTool(lease, name, args)),
    async readFile(path) {
      const result = await exec(["sh", "-c", 'test -f "$1" || exit 44; cat -- "$1"', "sh", path])
      if (result.code === 44) return null
      if (result.code !== 0) throw new Error(`Reading ${path} ${describeExit(result)}`)
      if (result.stdout.length >= KEPT_CHARACTERS) throw new Error(`${path} is too large to read whole.`)
      return result.stdout
    },
    async writeFiles(files) {
      const outside = Object.keys(files).find((path) => !staysInside(path))
      if (outside !== undefined) throw new Error(`${outside} is not a path inside the work folder.`)
      return promise(Effect.flatMap(lease.workplace, (place) => place.writeFiles(files)))
    },
  }
}
