/** What Tiltyard and its program on a node say to each other. Each call has a connection of its own. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import {
  type Command,
  FilesRefused,
  type Limit,
  type Sandbox,
  type Sandboxes,
  type SandboxRequest,
} from "../../../core/environment/sandbox.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import type { Link } from "./link.ts"

/** Raise it with any change to this file or to link.ts. */
export const LINK_VERSION = 2

/** What the program is started with. */
export interface Order {
  readonly version: number
  /** The node's address in the cluster. */
  readonly address: string
  readonly kind?: string | undefined
  readonly needsImages?: boolean | undefined
  readonly image?: string | undefined
  readonly imageCache: number
  /** It is only to remove what dead runs left. */
  readonly cleans?: boolean
}

/** What it answers, by way of Ray. */
export interface Opened extends Pick<Sandboxes["Service"], "kind" | "runsImages" | "nests" | "enforces"> {
  readonly port: number
  readonly key: string
  /** The folder under which copies of our files go. */
  readonly copies: string
}

/** A sandbox or a twin, by the `id` of the call that made it. */
interface On {
  readonly on: number
}

/** A task set may hide a path for each of its rows, so the list is sent once, and then named by its digest. */
export type ShortRequest = Omit<SandboxRequest, "hidden"> & { readonly hidden: string }

/** Each call's arguments and its answer. */
export interface Calls {
  /** Asks for the node's notices, for as long as the run lasts. */
  pulse: [object, null]
  hide: [{ readonly digest: string; readonly paths: ReadonlyArray<string> }, null]
  open: [{ readonly request: ShortRequest }, Pick<Sandbox, "workdir" | "separatesCommands" | "sharesHostNetwork">]
  twin: [On, null]
  claimPort: [On & { readonly port?: number | undefined }, number]
  /** Input and output follow, and last the exit code. */
  exec: [On & { readonly command: Command }, null]
  /** Ends a call that holds something, and is answered once all that it held is gone. */
  end: [{ readonly call: number }, null]
  check: [On, null]
  passedLimit: [On, Limit | null]
  /** Contents are in base64. With no `files`, a tar archive follows. */
  writeFiles: [On & { readonly files?: Record<string, string>; readonly clear: boolean }, null]
  has: [{ readonly path: string; readonly isScript: boolean; readonly fingerprint?: string | undefined }, boolean]
  /** A tar archive follows. */
  keep: [{ readonly author: NonNullable<Command["author"]> }, null]
  prepare: [{ readonly request: ShortRequest; readonly servers: ReadonlyArray<ReadonlyArray<string>> }, null]
}

export type Call = { [Op in keyof Calls]: { readonly op: Op; readonly id: number } & Calls[Op][0] }[keyof Calls]

export type Answer<A> = { readonly value: A } | { readonly error: string; readonly refused: boolean }

export const FRAME = { json: 0, bytes: 1, errors: 2, end: 3 } as const

export const sendJson = (link: Link, message: unknown) => link.send(FRAME.json, Buffer.from(JSON.stringify(message)))

/** The other end has the key, and so is a copy of this program. */
export const receiveJson = <A>(link: Link): Effect.Effect<A, Fault> =>
  Effect.map(link.receive, ({ bytes }) => JSON.parse(bytes.toString()))

export const answerOf = <A>(work: Effect.Effect<A, Fault | FilesRefused>): Effect.Effect<Answer<A>> =>
  Effect.match(work, {
    onSuccess: (value) => ({ value }),
    onFailure: ({ _tag, message }) => ({ error: message, refused: _tag === "FilesRefused" }),
  })

export const fromAnswer = <A>(answer: Answer<A>, node: string): Effect.Effect<A, Fault | FilesRefused> => {
  if (!("error" in answer)) return Effect.succeed(answer.value)
  return answer.refused ? new FilesRefused({ message: answer.error }) : environmentFault(`On ${node}: ${answer.error}`)
}

export const sendBytes = <E>(link: Link, bytes: Stream.Stream<Uint8Array, E>) =>
  Effect.andThen(
    Stream.runForEach(bytes, (chunk) => link.send(FRAME.bytes, chunk)),
    link.send(FRAME.end),
  )

export const receiveBytes = (link: Link): Stream.Stream<Uint8Array, Fault> =>
  Stream.fromEffectRepeat(link.receive).pipe(
    Stream.takeWhile(({ kind }) => kind === FRAME.bytes),
    Stream.map(({ bytes }) => bytes),
  )
