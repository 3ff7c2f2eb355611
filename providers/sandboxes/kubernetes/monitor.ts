/**
 * A shell in a container that answers our questions and starts no process, so that it answers when the container is
 * full. The agent can kill it or stop it, so its silence proves nothing, and another is started. Whether the
 * node is within reach is asked of its kubelet, which the agent cannot touch.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { makeChanges } from "../clusters/changes.ts"
import { awake, type makeStalls } from "../clusters/stalls.ts"
import { SHOW_EVENTS } from "../limits/cgroups.ts"
import { execIn, type Target } from "./exec.ts"
import { END_TWIN } from "./manifest.ts"

const SCRIPT = `read -r _; while read -r id order; do
  case $order in kill | end) kill -9 -1 ;; esac 2>/dev/null
  set -- /proc/[0-9]*/task/*; printf '<%s %s ' "$id" $#
  ${SHOW_EVENTS}
  echo '>'
  [ "$order" != end ] || { ${END_TWIN}; }
done`

/** `kill` ends every program, and `end` a twin too. */
export type Order = "look" | "kill" | "end"

interface Report {
  readonly threads: number
  readonly events: string
}

const KEPT_CHARACTERS = 4096
const PROMPT_MILLIS = 1000
const ANSWER = "5 seconds"
/** Starting a program takes the container's own share of the CPU, which the agent may be using up. */
const FIRST_ANSWER = "20 seconds"
const REST_MILLIS = 20_000
const NODE_SECONDS = 30

const start = Effect.fnUntraced(function* (target: Target) {
  const changes = makeChanges()
  let [heard, asked] = ["", 0]
  // Killed just as it is asked, it may seem to have been cut off. The next one will show whether it was.
  const onTrouble: Target["onTrouble"] = (fault) => heard === "" && target.onTrouble(fault)
  const shell = yield* execIn({ ...target, onTrouble }, { argv: ["/bin/sh", "-c", SCRIPT] })
  yield* Effect.forkScoped(Stream.runDrain(shell.stderr))
  yield* Stream.runForEach(Stream.decodeText(shell.stdout), (text) =>
    Effect.sync(() => {
      heard = (heard + text).slice(-KEPT_CHARACTERS)
      changes.announce()
    }),
  ).pipe(Effect.andThen(shell.closed), Effect.andThen(Effect.sync(changes.announce)), Effect.forkScoped)

  return Effect.fnUntraced(function* (order: Order): Effect.fn.Return<Report | undefined> {
    const answer = new RegExp(`<${++asked} (\\d+) ([^>]*)>`)
    yield* shell.write(new TextEncoder().encode(`${asked} ${order}\n`))
    yield* changes.until(() => answer.test(heard) || !shell.isOpen())
    const [, threads, events] = answer.exec(heard) ?? []
    return events === undefined ? undefined : { threads: Number(threads), events }
  })
})

/** Gives a question, for one caller at a time. It has no answer if a new monitor had none either. */
export const makeMonitor = Effect.fnUntraced(function* (target: Target, stalls: ReturnType<typeof makeStalls>) {
  const life = yield* Scope.fork(yield* Effect.scope)
  let current: { readonly scope: Scope.Closeable; ask?: Effect.Success<ReturnType<typeof start>> } | undefined

  const askAnew = Effect.fnUntraced(function* (order: Order) {
    if (current) yield* Scope.close(current.scope, Exit.void)
    current = { scope: yield* Scope.fork(life) }
    current.ask = yield* Scope.provide(start(target), current.scope)
    return yield* current.ask(order)
  })

  const { api, pod, container, onTrouble } = target
  const askKubelet = api
    .send(`GET ${api.pods}/${pod}/log`, { query: { container, limitBytes: "1" } })
    .pipe(
      Effect.raceFirst(Effect.andThen(awake(NODE_SECONDS * 1000), api.failed("its node does not answer"))),
      (asking) => stalls.during(asking, 2 * PROMPT_MILLIS),
    )
  const orNothing = (duration: Duration.Input) => Effect.timeoutOrElse({ duration, orElse: () => Effect.undefined })
  /** Until then no new one is tried, so that each check of a broken container is not a long wait. */
  let restsUntil = 0

  return (order: Order): Effect.Effect<Report | undefined> =>
    Effect.gen(function* () {
      const rests = Date.now() < restsUntil
      const report = current?.ask && (yield* current.ask(order).pipe(orNothing(rests ? PROMPT_MILLIS : ANSWER)))
      if (report || rests) return report
      const anew = yield* Effect.orElseSucceed(askAnew(order), () => undefined).pipe(orNothing(FIRST_ANSWER))
      restsUntil = anew ? 0 : Date.now() + REST_MILLIS
      return anew
    }).pipe(
      Effect.raceFirst(Effect.forever(Effect.delay(askKubelet, PROMPT_MILLIS))),
      Effect.tap((report) => (report ? Effect.void : askKubelet)),
      Effect.catch((fault) =>
        Effect.as(
          Effect.sync(() => onTrouble(fault)),
          undefined,
        ),
      ),
    )
})
