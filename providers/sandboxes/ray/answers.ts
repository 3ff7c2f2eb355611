/** What a node does for each call. A sandbox lasts as long as the call that opened it. */
import { mkdirSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { extract } from "tar"
import type { Process, Sandbox, Sandboxes, Workplace } from "../../../core/environment/sandbox.ts"
import { describe, environmentFault } from "../../../core/errors.ts"
import { exists } from "../host-paths.ts"
import { startJanitor } from "../janitor.ts"
import { scopedFolder } from "../site.ts"
import { answerOf, type Call, FRAME, receiveBytes, type ShortRequest, sendJson } from "./calls.ts"
import { copiesFor, fingerprintOf } from "./copies.ts"
import type { Link } from "./link.ts"

/** A caller that has said nothing for this long is gone, or cut off, and its sandboxes are ended. */
export const SILENCE = "45 seconds"

const unpack = (link: Link, cwd: string) =>
  Effect.tryPromise({
    try: async () => {
      const chunks = Stream.toAsyncIterable(receiveBytes(link))[Symbol.asyncIterator]()
      const input = { [Symbol.asyncIterator]: () => ({ next: () => chunks.next() }) }
      try {
        mkdirSync(cwd, { recursive: true })
        // It comes from our own files, whose links may lead anywhere. A copy that is in use is not written again.
        await extract({ input, cwd, keep: true, preservePaths: true, preserveOwner: false, strict: true })
      } finally {
        // The caller reads our answer only once it has sent everything.
        while (!(await chunks.next()).done);
      }
    },
    catch: (error) => environmentFault(`Files cannot be copied here: ${describe(error)}`),
  })

/** Ends once the program has, or its caller has gone. */
const relay = (link: Link, process: Process) => {
  const pass = (kind: number, output: Stream.Stream<Uint8Array>) =>
    Stream.runForEach(output, (bytes) => link.send(kind, bytes))
  const outward = Effect.all([process.exit, pass(FRAME.bytes, process.stdout), pass(FRAME.errors, process.stderr)], {
    concurrency: 3,
  })
  const inward = Effect.flatMap(link.receive, ({ kind, bytes }) =>
    kind === FRAME.end ? process.endInput : process.write(bytes),
  )
  // To close with input unread would reset the connection, and could lose the last output.
  return Effect.raceFirst(
    Effect.flatMap(outward, ([code]) => Effect.andThen(sendJson(link, code), Effect.never)),
    Effect.forever(inward),
  )
}

export const answerCalls = Effect.fnUntraced(function* (
  sandboxes: Sandboxes["Service"],
  takeNotices: () => ReadonlyArray<string>,
) {
  const { root } = yield* startJanitor
  const copies = join(root, "copies")
  const ended = yield* Deferred.make<void>()
  const places = new Map<
    number,
    { readonly place: Workplace; readonly sandbox?: Sandbox; readonly scope: Scope.Scope }
  >()
  const calls = new Map<number, Fiber.Fiber<unknown, unknown>>()
  const hiddenLists = new Map<string, ReadonlyArray<string>>()
  const lost = environmentFault("The sandbox was lost.")
  const placeOf = (on: number) =>
    Effect.suspend(() => Effect.fromNullishOr(places.get(on)).pipe(Effect.mapError(() => lost)))
  const sandboxOf = (on: number) =>
    Effect.flatMap(placeOf(on), ({ sandbox }) => (sandbox ? Effect.succeed(sandbox) : lost))

  const offer = Effect.fnUntraced(function* (id: number, place: Workplace, sandbox?: Sandbox) {
    // Its own calls end before it does.
    const scope = yield* Effect.acquireRelease(Scope.make("parallel"), (scope, exit) =>
      Effect.andThen(
        Effect.sync(() => places.delete(id)),
        Scope.close(scope, exit),
      ),
    )
    places.set(id, { place, scope, ...(sandbox && { sandbox }) })
  })

  /** What is hidden is hidden among the copies too. */
  const asHere = Effect.fnUntraced(function* (request: ShortRequest) {
    const hidden = hiddenLists.get(request.hidden)
    if (!hidden) return yield* environmentFault("it was not told which paths to hide.")
    const absent = request.mounts?.map((path) => resolve(request.folder, path)).find((path) => !exists(path))
    if (absent) return yield* environmentFault(`sandbox.mounts: this node has no ${absent}.`)
    const copied = hidden.flatMap((path) =>
      (["server", "task"] as const).map((author) => join(copiesFor(copies, author), resolve(request.folder, path))),
    )
    return { ...request, hidden: [...hidden, ...copied] }
  })

  const listen = (link: Link) =>
    Effect.andThen(
      Effect.timeout(link.receive, SILENCE),
      Effect.suspend(() => sendJson(link, takeNotices())),
    ).pipe(Effect.forever, Effect.ensuring(Deferred.succeed(ended, undefined)))

  /** Gives the answer, and what the call goes on to do: by default, hold what it made until its caller hangs up. */
  const begin = Effect.fnUntraced(function* (call: Call, link: Link) {
    const done = (value: unknown = null, after: Effect.Effect<unknown, unknown> = link.receive) => ({
      value,
      after,
    })
    switch (call.op) {
      case "pulse":
        return done(null, listen(link))
      case "hide":
        hiddenLists.set(call.digest, call.paths)
        return done()
      case "open": {
        const sandbox = yield* sandboxes.open(yield* asHere(call.request))
        const { workdir, separatesCommands, sharesHostNetwork } = sandbox
        yield* offer(call.id, sandbox, sandbox)
        return done({ workdir, separatesCommands, sharesHostNetwork })
      }
      case "twin":
        yield* offer(call.id, yield* (yield* sandboxOf(call.on)).twin)
        return done()
      case "claimPort":
        return done(yield* (yield* sandboxOf(call.on)).claimPort(call.port))
      case "exec":
        return done(null, relay(link, yield* (yield* placeOf(call.on)).place.exec(call.command)))
      case "end": {
        const fiber = calls.get(call.call)
        return done(fiber && (yield* Fiber.interrupt(fiber)))
      }
      case "check":
        return done(yield* (yield* placeOf(call.on)).place.check)
      case "passedLimit":
        return done(yield* (yield* sandboxOf(call.on)).passedLimit)
      case "writeFiles": {
        const decoded = Object.entries(call.files ?? {}).map(
          ([path, data]) => [path, Buffer.from(data, "base64")] as const,
        )
        const files = call.files
          ? Object.fromEntries(decoded)
          : yield* Effect.tap(scopedFolder(root), (into) => unpack(link, into))
        return done(yield* (yield* placeOf(call.on)).place.writeFiles(files, { clear: call.clear }))
      }
      case "has":
        return done(
          call.fingerprint === undefined
            ? exists(call.path)
            : call.fingerprint === (yield* fingerprintOf(call.path, call.isScript)),
        )
      case "keep":
        return done(yield* unpack(link, copiesFor(copies, call.author)))
      case "prepare":
        return done(yield* sandboxes.prepare(yield* asHere(call.request), call.servers))
    }
  })

  const answer = Effect.fnUntraced(function* (call: Call, link: Link) {
    const begun = yield* Effect.result(begin(call, link))
    yield* sendJson(link, yield* answerOf(Effect.map(Effect.fromResult(begun), ({ value }) => value)))
    yield* begun._tag === "Success" ? begun.success.after : link.receive
  }, Effect.scoped)

  const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
  return {
    copies,
    /** Waits until the caller's pulse has stopped. */
    ended: Deferred.await(ended),
    /** Ends when the call has. */
    take: Effect.fnUntraced(function* (call: Call, link: Link) {
      const within = ("on" in call && places.get(call.on)?.scope) || scope
      const fiber = yield* Effect.forkIn(answer(call, link), within)
      calls.set(call.id, fiber)
      yield* Effect.ensuring(
        Fiber.await(fiber),
        Effect.sync(() => calls.delete(call.id)),
      )
    }),
  }
})
