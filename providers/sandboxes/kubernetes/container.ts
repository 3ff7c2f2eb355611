/** One container of a pod. Whether it is lost is for the cluster to say, and never for a program inside it. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import type { Limit } from "../../../core/environment/sandbox.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import type { Container, Start } from "../containers/container.ts"
import { asRoot } from "../containers/shell.ts"
import { supervised } from "../containers/supervised.ts"
import { limitIn } from "../limits/cgroups.ts"
import { MOST_PROCESSES } from "../limits/defaults.ts"
import { watchDisk } from "../limits/disk.ts"
import type { KubeApi } from "./api.ts"
import { sayingItsEnd } from "./ending.ts"
import { execIn, type Target } from "./exec.ts"
import { AGENT, limitsMemory, type Plan } from "./manifest.ts"
import { makeMonitor, type Order } from "./monitor.ts"
import type { PlacedPod } from "./pods.ts"
import { asUser } from "./user.ts"

/** The status of a pod lags behind what happens in it. */
const STATUS_LAG = "6 seconds"

/** `user` is who runs a command that names nobody. */
export const enterContainer = Effect.fnUntraced(function* (
  api: KubeApi,
  pod: PlacedPod,
  name: string,
  plan: Plan,
  user = "",
) {
  const { processes = MOST_PROCESSES } = plan.request
  const disk = name === AGENT ? plan.request.disk : undefined
  yield* pod.started(name)
  const over = yield* Deferred.make<Fault>()
  const oneAtATime = yield* Semaphore.make(1)
  let trouble: Fault | undefined
  let passed: Limit | undefined
  /** Something that ran in it has ended it. */
  let byAgent = false
  /** Its monitor did not answer the last question. */
  let isBroken = false
  const onTrouble = (fault: Fault) => {
    trouble ??= fault
  }
  const target: Target = { api, pod: pod.name, container: name, onTrouble, lost: Deferred.await(over) }
  const monitor = yield* makeMonitor(target, pod.stalls)

  /** With no limit of its own, it is the node that ran out, and the kernel may have chosen any pod. */
  const isNodes = (limit?: Limit) => limit === "memory" && !limitsMemory(plan)

  /** Takes in what the pod's status says, and gives whether the container is over. */
  function isOver(): boolean {
    const state = pod.state(name)
    if (!Deferred.isDoneUnsafe(over) && (state.is === "lost" || state.is === "ended")) {
      byAgent ||= state.is === "ended" && !isNodes(state.limit)
      passed = (state.is === "ended" && byAgent && state.limit) || passed
      Deferred.doneUnsafe(over, Effect.succeed(pod.fault(state.why)))
    }
    return Deferred.isDoneUnsafe(over)
  }

  /** Gives the cluster time to say why the container is silent. */
  const explain = Effect.gen(function* () {
    yield* Effect.timeoutOption(pod.onceTold(isOver), STATUS_LAG)
    if (!isOver()) yield* Effect.ignore(Effect.timeout(pod.look, STATUS_LAG))
    if (!isOver() && trouble) yield* Deferred.succeed(over, pod.fault(`is out of reach (${trouble.message})`))
  })

  /** Gives whether the monitor obeyed. */
  const ask = Effect.fnUntraced(function* (order: Order) {
    if (isOver()) return false
    const report = trouble ? undefined : yield* monitor(order)
    // With no trouble and no end, the runtime answers and the shell does not start, which is the agent's doing.
    if (trouble || (!report && !isBroken)) yield* explain
    if (!report && isBroken) yield* Effect.ignore(pod.look)
    isBroken = !report
    if (!report) return false
    const limit = report.threads > processes ? "processes" : limitIn(report.events)
    // A pod has one limit on processes for all its containers, and a twin must find room under it.
    if (limit === "processes" && (passed !== limit || report.threads > processes)) yield* monitor("kill")
    if (isNodes(limit)) yield* Deferred.succeed(over, pod.fault("lost a process when its node ran out of memory"))
    else passed ??= limit
    return true
  }, oneAtATime.withPermit)

  const start = ({ user: who = user, env, ...command }: Start) => {
    const argv = asUser(who, command.argv)
    return Effect.suspend(() =>
      passed === "disk"
        ? environmentFault("The sandbox has ended.")
        : supervised((argv) => execIn(target, { argv, env, fileBytes: disk }), { ...command, argv }, sayingItsEnd),
    ).pipe(Effect.catch((fault) => Effect.andThen(ask("look"), Effect.andThen(check, fault))))
  }
  const check = Effect.andThen(
    ask("look"),
    Effect.suspend(() => (isOver() && !byAgent ? Effect.flatMap(Deferred.await(over), Effect.fail) : Effect.void)),
  )

  const size = asRoot({ start }, "du -skx / 2>/dev/null", []).pipe(
    Effect.map(({ stdout }) => Number.parseInt(stdout, 10) * 1024),
    // The agent can replace `du`.
    Effect.timeoutOrElse({
      duration: "3 minutes",
      orElse: () => pod.fault("took over 3 minutes to measure its files"),
    }),
  )
  const sizeAtFirst = disk === undefined ? 0 : yield* size
  const end = Effect.andThen(
    Effect.sync(() => (passed = "disk")),
    Effect.asVoid(ask("kill")),
  )
  const written = yield* watchDisk(
    disk,
    Effect.map(size, (bytes) => bytes - sizeAtFirst),
    end,
  )

  yield* Effect.addFinalizer(() =>
    Effect.map(Effect.timeoutOption(ask(name === AGENT ? "kill" : "end"), "10 seconds"), (obeyed) => {
      if (name === AGENT && (Option.contains(obeyed, true) || isOver())) pod.markEmpty()
    }),
  )
  yield* Effect.forkScoped(Effect.forever(Effect.andThen(ask("look"), Effect.sleep("1 second"))))
  yield* Effect.forkScoped(pod.onceTold(isOver))
  return {
    start,
    check,
    passedLimit: Effect.map(Effect.andThen(written.isOverNow, ask("look")), () => passed),
    wasEnded: () => isOver() && byAgent,
  } satisfies Container & { wasEnded(): boolean }
})
