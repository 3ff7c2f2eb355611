/** This run's pods: making them as room allows, and removing them. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import * as Semaphore from "effect/Semaphore"
import { environmentFault } from "../../../core/errors.ts"
import type { KubernetesSettings } from "../../../core/run/cluster-settings.ts"
import { makeStalls } from "../clusters/stalls.ts"
import { messageIn } from "../containers/http.ts"
import type { KubeApi } from "./api.ts"
import { AGENT, type Plan, podManifest } from "./manifest.ts"
import { keepOwner } from "./owner.ts"
import { watchPods } from "./watch.ts"

const OVER_QUOTA = /exceeded quota|status unknown for quota|fulfilled on resourcequotas/
const EXISTS = 409
const REFUSALS = [400, 403, 404, EXISTS, 422]
const REMOVAL = "20 seconds"

export const makePods = Effect.fnUntraced(function* (api: KubeApi, settings: KubernetesSettings) {
  const run = crypto.randomUUID().slice(0, 8)
  const owner = yield* keepOwner(api, run, settings)
  yield* owner
  const follow = yield* watchPods(api, run)
  const background = yield* Effect.scope
  const inLine = yield* Semaphore.make(1)
  const someoneLeft = Latch.makeUnsafe(false)
  let [made, obstacle] = [0, ""]

  const removals = yield* FiberSet.make()
  yield* Effect.addFinalizer(() => Effect.timeoutOption(FiberSet.awaitEmpty(removals), REMOVAL))

  /** Gives why the pod cannot be made yet, if it cannot. An API server that is down will be back, as room will. */
  const post = Effect.fnUntraced(function* (name: string, plan: Plan) {
    const sending = Effect.flatMap(owner, (job) =>
      api.send(`POST ${api.pods}`, { json: podManifest(name, run, job, plan), allow: REFUSALS }),
    )
    const sent = yield* Effect.forkIn(Effect.result(sending), background)
    // Or the pod could be made just after it was deleted.
    const settled = Effect.andThen(Effect.timeoutOption(Fiber.await(sent), "5 seconds"), Fiber.interrupt(sent))
    const result = yield* Effect.onInterrupt(Fiber.join(sent), () => settled)
    if (result._tag === "Failure") return result.failure.message
    const { status, text } = result.success
    const message = status < 400 ? "" : messageIn(text)
    if (OVER_QUOTA.test(message)) return `${message.replace(/^pods "[^"]*" is forbidden: /, "")}.`
    return status < 400 || status === EXISTS ? "" : yield* api.failed(message)
  })

  /** Those that are held back ask in turn, and not all at once. */
  const create = Effect.fnUntraced(function* (name: string, plan: Plan, onFull: (why: string) => void) {
    const isMade = Effect.map(post(name, plan), (why) => {
      obstacle = why
      return why === ""
    })
    if (obstacle === "" && (yield* isMade)) return
    onFull(obstacle)
    const pause = Effect.timeoutOption(someoneLeft.await, "250 millis")
    const inTurn = inLine.withPermit(Effect.tap(isMade, (made) => (made ? Effect.void : pause)))
    while (!(yield* inTurn)) yield* Effect.sleep("100 millis")
  })

  /** Ends once the pod has a node. It is removed when the scope closes. */
  return Effect.fnUntraced(function* (plan: Plan, onFull: (why: string) => void) {
    const name = `tiltyard-${run}-${++made}`
    const { look, state, waitUntil, onceTold, isGone, node, forget } = follow(name)
    let isEmpty = false
    const remove = Effect.gen(function* () {
      const { status } = yield* api.send(`DELETE ${api.pods}/${name}`, { allow: [404] })
      if (status !== 404) yield* Effect.timeoutOption(waitUntil(isGone), REMOVAL)
      yield* someoneLeft.release
    }).pipe(Effect.retry(Schedule.spaced("5 seconds")), Effect.ignore, Effect.ensuring(Effect.sync(forget)))
    // A node takes seconds to stop a pod, which an episode need not wait for if nothing runs there any more.
    yield* Effect.addFinalizer(() =>
      Effect.flatMap(FiberSet.run(removals, Effect.interruptible(remove)), (removal) =>
        isEmpty || !node() ? Effect.void : Effect.timeoutOption(Fiber.await(removal), "5 seconds"),
      ),
    )
    yield* create(name, plan, onFull)
    yield* waitUntil(() => {
      const now = state(AGENT)
      if (now.is === "unplaced" && now.why) onFull(now.why)
      return now.is !== "unplaced"
    })

    const fault = (why: string) => environmentFault(`The pod ${name}${node() ? ` on ${node()}` : ""} ${why}.`)
    const started = Effect.fnUntraced(function* (container: string) {
      const waiting = waitUntil(() => !["unplaced", "starting"].includes(state(container).is))
      yield* Effect.timeoutOption(waiting, settings.startSeconds * 1000)
      const now = state(container)
      if (now.is === "running") return
      const late = `did not start in ${settings.startSeconds} s. See its events, or raise kubernetes.startSeconds`
      return yield* fault(now.is === "lost" || now.is === "ended" ? now.why : late)
    })
    const markEmpty = () => {
      isEmpty = true
    }
    return { name, look, state, onceTold, fault, started, markEmpty, stalls: makeStalls() }
  })
})

type PlacePod = Effect.Success<ReturnType<typeof makePods>>

export type PlacedPod = Effect.Success<ReturnType<PlacePod>>
