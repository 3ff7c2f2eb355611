/**
 * Several engines of one model as one. An episode stays with a replica, for its prefix cache, until that fails a
 * request. Sampling changes nothing, so the request then goes to another, and the episode keeps its environment.
 */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { engineFault, type Fault } from "../errors.ts"
import { notify } from "../progress.ts"
import type { ChatEngine, EngineLoad, TokenEngine } from "./engine.ts"

export interface Replica<Kind> {
  readonly name: string
  readonly engine: Kind
  /** Whether it answers at all. A host that loses power closes no connection, and only this finds it out. */
  readonly ping?: Effect.Effect<boolean>
}

interface Member<Kind> extends Replica<Kind> {
  episodes: number
  /** No episode is given to it before this time, if there is another. */
  restsUntil: number
  silent: Deferred.Deferred<never, Fault>
}

const REST_MILLIS = 30_000
const PING_SECONDS = 10
const MISSED_PINGS = 3

export const replicated = Effect.fnUntraced(function* <Kind extends TokenEngine | ChatEngine>(
  replicas: readonly [Replica<Kind>, ...Array<Replica<Kind>>],
): Effect.fn.Return<Kind, never, Scope.Scope> {
  const [{ engine: first }] = replicas
  if (replicas.length === 1) return first
  const clock = yield* Clock.Clock
  const members = replicas.map(
    (replica): Member<Kind> => ({ ...replica, episodes: 0, restsUntil: 0, silent: Deferred.makeUnsafe() }),
  )
  const rests = ({ restsUntil }: Member<Kind>) => Number(restsUntil > clock.currentTimeMillisUnsafe())
  const leastLoaded = (among: ReadonlyArray<Member<Kind>>) =>
    among.toSorted((a, b) => rests(a) - rests(b) || a.episodes - b.episodes)[0]
  const rest = (member: Member<Kind>) => {
    member.restsUntil = clock.currentTimeMillisUnsafe() + REST_MILLIS
  }

  const watch = Effect.fnUntraced(function* (member: Member<Kind>, ping: Effect.Effect<boolean>) {
    for (let missed = 0; ; ) {
      yield* Effect.sleep(PING_SECONDS * 1000)
      const answered = Effect.timeoutOrElse(ping, {
        duration: PING_SECONDS * 1000,
        orElse: () => Effect.succeed(false),
      })
      missed = (yield* answered) ? 0 : missed + 1
      if (missed < MISSED_PINGS) continue
      const { silent } = member
      member.silent = Deferred.makeUnsafe()
      rest(member)
      yield* Deferred.fail(silent, engineFault(`${member.name} has stopped answering.`))
    }
  })
  for (const member of members) if (member.ping) yield* Effect.forkScoped(watch(member, member.ping))

  const told = new Set<Member<Kind>>()
  const forEpisode = Effect.gen(function* () {
    let home: Member<Kind> | undefined
    const moveTo = (member: Member<Kind> | undefined) => {
      if (home) home.episodes--
      if (member) member.episodes++
      home = member
    }
    yield* Effect.addFinalizer(() => Effect.sync(() => moveTo(undefined)))

    const send = <A>(ask: (engine: Kind) => Effect.Effect<A, Fault>, untried = members): Effect.Effect<A, Fault> =>
      Effect.suspend(() => {
        const member = home ?? leastLoaded(untried)
        if (!member) return Effect.die("There is always a replica to try.")
        moveTo(member)
        return Effect.raceFirst(ask(member.engine), Deferred.await(member.silent)).pipe(
          Effect.tap(() => Effect.sync(() => rests(member) || told.delete(member))),
          Effect.catch((fault) => {
            const others = untried.filter((other) => other !== member)
            rest(member)
            moveTo(undefined)
            if (others.length === 0) return Effect.fail(fault)
            const tell = !told.has(member) && told.add(member)
            const notice = notify(`The replica ${member.name} failed, and its episodes move on: ${fault.message}`)
            return Effect.andThen(tell ? notice : Effect.void, send(ask, others))
          }),
        )
      })
    return through(first, send)
  })

  const load = Effect.gen(function* () {
    const awake = members.filter((member) => !rests(member))
    const loads = yield* Effect.forEach(awake, ({ engine }) => engine.load ?? Effect.undefined, {
      concurrency: "unbounded",
    })
    const total = (key: keyof EngineLoad) => loads.reduce((sum, each) => sum + (each?.[key] ?? 0), 0)
    const known = loads.length > 0 && loads.every((each) => each !== undefined)
    return known ? { running: total("running"), waiting: total("waiting") } : undefined
  })
  const alone: Send<Kind> = (ask) => Effect.scoped(Effect.flatMap(forEpisode, ask))
  return { ...through(first, alone), forEpisode, load }
})

type Send<Kind> = <A>(ask: (engine: Kind) => Effect.Effect<A, Fault>) => Effect.Effect<A, Fault>

/** The same engine, but with each request made by `send`. */
function through<Kind extends TokenEngine | ChatEngine>(like: Kind, send: Send<Kind>): Kind {
  const mixed = Effect.die("Replicas are of one kind.")
  const generate: TokenEngine["generate"] = (request) =>
    send((engine) => (engine.kind === "tokens" ? engine.generate(request) : mixed))
  const complete: ChatEngine["complete"] = (request) =>
    send((engine) => (engine.kind === "chat" ? engine.complete(request) : mixed))
  return { ...like, ...(like.kind === "tokens" ? { generate } : { complete }) }
}
