/**
 * Plain HTTP on connections that are kept open, one request on each at a time. Every episode at the engine holds one, and
 * undici takes twice the CPU and the memory for it; Bun's `fetch` lets only 256 requests out at once.
 */
import { connect, type Socket } from "node:net"
import { type Reply, ReplyReader } from "./reply-reader.ts"

/** Uvicorn and llama.cpp close a connection that has been idle for 5 s, and a request must not cross that. */
const IDLE_MILLIS = 4000
const CONNECT_MILLIS = 30_000
/** A server that is stuck, and keeps its connections open, is asked again, and then is a fault. */
const SILENT_MILLIS = 3_600_000
const KEEP_ALIVE_MILLIS = 60_000

/** Every connection reads into this, in turn. */
const INBOX = Buffer.allocUnsafe(65_536)

type Settle = (outcome: Reply | Error) => void

function outcomeOf(reader: ReplyReader, bytes: Buffer): Reply | Error | undefined {
  try {
    return reader.add(bytes)
  } catch (error) {
    return error as Error
  }
}

function limitConnecting(socket: Socket): void {
  const giveUp = setTimeout(() => socket.destroy(new Error("the connection timed out")), CONNECT_MILLIS).unref()
  socket.once("connect", () => clearTimeout(giveUp))
}

class Connection {
  idleSince = 0
  readonly #socket: Socket
  readonly #release: (connection: Connection) => void
  #awaited: { readonly reader: ReplyReader; readonly settle: Settle } | undefined

  constructor(host: string, port: number, silentMillis: number, release: (connection: Connection) => void) {
    this.#release = release
    const options = { host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MILLIS }
    const callback = (length: number) => {
      this.#read(INBOX.subarray(0, length))
      return true
    }
    this.#socket = connect({ ...options, onread: { buffer: INBOX, callback } })
      .on("error", (error) => this.#end(error))
      .on("end", () => this.#end(this.#awaited?.reader.end()))
      .on("close", () => this.#end())
      .setTimeout(silentMillis, () => this.#end(new Error(`it said nothing for ${silentMillis / 1000} s`)))
    limitConnecting(this.#socket)
  }

  get isFresh(): boolean {
    return !this.#socket.destroyed && performance.now() - this.idleSince < IDLE_MILLIS
  }

  send(request: string, settle: Settle): void {
    this.#awaited = { reader: new ReplyReader(), settle }
    this.#socket.ref().write(request)
  }

  close(): void {
    this.#awaited = undefined
    this.#socket.destroy()
  }

  /** Closes it only if it still carries that request. */
  cancel(settle: Settle): void {
    if (this.#awaited?.settle === settle) this.close()
  }

  #read(bytes: Buffer): void {
    const outcome = this.#awaited ? outcomeOf(this.#awaited.reader, bytes) : new Error("it spoke unasked")
    if (!outcome) return
    // A server may answer before it has read all of the request.
    if (outcome instanceof Error || !this.#awaited?.reader.isReusable || this.#socket.writableLength > 0) {
      this.#end(outcome)
      return
    }
    const { settle } = this.#awaited
    this.#awaited = undefined
    this.idleSince = performance.now()
    this.#socket.unref()
    this.#release(this)
    settle(outcome)
  }

  #end(outcome?: Reply | Error): void {
    const settle = this.#awaited?.settle
    this.close()
    settle?.(outcome ?? new Error("the other side closed the connection"))
  }
}

/** Gives a function that sends one request, and whose result cancels it. An idle connection keeps no process alive. */
export function connectionsTo(
  { hostname, port }: URL,
  silentMillis = SILENT_MILLIS,
): (request: string, settle: Settle) => () => void {
  const host = hostname.replace(/^\[|\]$/g, "")
  let idle: Array<Connection> = []
  let isWatched = false

  function closeStale(): void {
    const { fresh = [], stale = [] } = Object.groupBy(idle, ({ isFresh }) => (isFresh ? "fresh" : "stale"))
    for (const connection of stale) connection.close()
    idle = fresh
    isWatched = fresh.length > 0
    if (isWatched) setTimeout(closeStale, IDLE_MILLIS).unref()
  }

  function release(connection: Connection): void {
    idle.push(connection)
    if (!isWatched) closeStale()
  }

  function take(): Connection {
    for (let last = idle.pop(); last; last = idle.pop()) {
      if (last.isFresh) return last
      last.close()
    }
    return new Connection(host, Number(port || 80), silentMillis, release)
  }

  return (request, settle) => {
    const connection = take()
    connection.send(request, settle)
    return () => connection.cancel(settle)
  }
}
