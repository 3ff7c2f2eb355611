/** Calls to our program on one node. Once the link to it is lost it stays lost, with every sandbox there. */
import { once } from "node:events"
import { connect, type Socket } from "node:net"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { FilesRefused, SandboxRequest } from "../../../core/environment/sandbox.ts"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { digestOf } from "../../host/installs.ts"
import { awake, makeStalls } from "../clusters/stalls.ts"
import type { RayNode } from "./bridge.ts"
import { type Answer, type Calls, FRAME, fromAnswer, type Opened, receiveJson, sendBytes, sendJson } from "./calls.ts"
import { makeCopier } from "./copies.ts"
import { openLink } from "./link.ts"

const SILENCE_SECONDS = 10
const NOBODY_THERE = /ECONNREFUSED|E(HOST|NET)UNREACH/

export const nameOf = ({ name, address }: RayNode): string => `the Ray node ${name} (${address})`

export const reachNode = Effect.fnUntraced(function* (node: RayNode, opened: Opened) {
  const name = nameOf(node)
  const sockets = new Set<Socket>()
  const lost = yield* Deferred.make<Fault>()
  let count = 0
  let why: Fault | undefined
  const broken = (error: unknown) => why ?? environmentFault(`The link to ${name} was lost: ${describe(error)}.`)

  const cut = (error: unknown) =>
    Effect.suspend(() => {
      why ??= broken(error)
      for (const socket of sockets) socket.destroy(new Error("cut"))
      return Deferred.succeed(lost, why)
    })

  const dial = Effect.gen(function* () {
    if (why) return yield* why
    const socket = yield* Effect.acquireRelease(
      Effect.sync(() => connect({ host: node.address, port: opened.port }).on("error", () => {})),
      (socket) => Effect.sync(() => sockets.delete(socket.destroy())),
    )
    sockets.add(socket)
    yield* Effect.tryPromise({ try: () => once(socket, "connect"), catch: broken }).pipe(
      Effect.tapError(({ message }) => (NOBODY_THERE.test(message) ? cut("nothing answers there") : Effect.void)),
    )
    const { send, receive } = yield* Effect.mapError(openLink(socket, opened.key, "caller"), broken)
    return { send, receive: Effect.mapError(receive, broken) }
  })

  /** `onSent` gets the call's id before the node can act on it. */
  const begin = Effect.fnUntraced(function* <Op extends keyof Calls>(
    op: Op,
    args: Calls[Op][0],
    more: {
      archive?: Stream.Stream<Uint8Array, Fault> | undefined
      onSent?(id: number): Effect.Effect<void, never, Scope.Scope>
    } = {},
  ) {
    const [id, link] = [++count, yield* dial]
    if (more.onSent) yield* more.onSent(id)
    yield* sendJson(link, { ...args, op, id })
    if (more.archive) yield* sendBytes(link, more.archive)
    return { id, link, value: yield* fromAnswer(yield* receiveJson<Answer<Calls[Op][1]>>(link), name) }
  })

  const call = <Op extends keyof Calls>(op: Op, args: Calls[Op][0], archive?: Stream.Stream<Uint8Array, Fault>) =>
    Effect.scoped(Effect.map(begin(op, args, { archive }), ({ value }) => value))

  /** What it makes on the node is gone once the scope has closed. With `isOver`, there is nothing to wait for. */
  const hold = <Op extends keyof Calls>(op: Op, args: Calls[Op][0], isOver = () => false) =>
    begin(op, args, {
      onSent: (id) => Effect.addFinalizer(() => (isOver() ? Effect.void : Effect.ignore(call("end", { call: id })))),
    })

  const greeting = Effect.timeoutOrElse(begin("pulse", {}), {
    duration: SILENCE_SECONDS * 1000,
    orElse: () => environmentFault(`its port ${opened.port} does not answer`),
  })
  const { link } = yield* withoutRefusal(greeting)
  const ping = Effect.andThen(link.send(FRAME.end), receiveJson<Array<string>>(link)).pipe(
    Effect.flatMap((notices) => Effect.forEach(notices, (notice) => notify(`On ${name}: ${notice}`))),
  )
  const { during, stalledMillis } = makeStalls()
  const isAnswered = Effect.raceFirst(Effect.isSuccess(during(ping)), Effect.as(awake(SILENCE_SECONDS * 1000), false))
  const listening = Effect.gen(function* () {
    while (yield* isAnswered) yield* Effect.sleep("500 millis")
  })
  yield* Effect.forkScoped(Effect.ensuring(listening, cut("it stopped answering")))

  const hiddenLists = new Set<string>()
  const shorten = Effect.fnUntraced(function* (request: SandboxRequest) {
    const digest = digestOf(request.hidden)
    if (!hiddenLists.has(digest)) yield* withoutRefusal(call("hide", { digest, paths: request.hidden }))
    hiddenLists.add(digest)
    return { ...request, hidden: digest }
  })

  const copier = makeCopier({
    copies: opened.copies,
    has: (file) => withoutRefusal(call("has", file)),
    keep: (author, archive) => withoutRefusal(call("keep", { author }, archive)),
  })
  return {
    opened,
    call,
    hold,
    stalledMillis,
    shorten,
    copier,
    lost: Deferred.await(lost),
    isLost: () => why !== undefined,
  }
})

/** For a call that places no files. */
export const withoutRefusal = <A, R>(work: Effect.Effect<A, Fault | FilesRefused, R>): Effect.Effect<A, Fault, R> =>
  Effect.mapError(work, ({ message }) => environmentFault(message))

export type ReachedNode = Effect.Success<ReturnType<typeof reachNode>>
