/** Reads one HTTP/1.1 reply from a connection's bytes, however they are cut into pieces (RFC 9112). */

export interface Reply {
  readonly status: number
  readonly text: string
  /** In seconds, or NaN. */
  readonly retryAfter: number
}

const LONGEST_HEAD = 65_536
const NO_BYTES = Buffer.alloc(0)
const STATUS = /^HTTP\/1\.[01] (\d{3})/

const header = (name: string) => {
  const pattern = new RegExp(String.raw`\r\n${name}:[ \t]*([^\r]*)`, "i")
  return (head: string) => pattern.exec(head)?.[1]?.trim()
}
const [lengthIn, encodingIn] = [header("content-length"), header("transfer-encoding")]
const [connectionIn, retryAfterIn] = [header("connection"), header("retry-after")]

export class ReplyReader {
  #awaits: "head" | "body" | "size" | "chunk" | "chunk's end" | "trailer" | "close" | "nothing" = "head"
  #head = ""
  #status = 0
  #unread: Buffer = NO_BYTES
  /** The bytes that the body or chunk still lacks. */
  #lacking = 0
  readonly #body: Array<Buffer> = []

  /** Gives the reply once it is whole, and throws on what is not HTTP. The caller may then write over `bytes`. */
  add(bytes: Buffer): Reply | undefined {
    this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, bytes]) : bytes
    const kept = this.#body.length
    while (this.#awaits !== "nothing" && this.#advance());
    if (this.#awaits === "nothing") return this.#reply()
    this.#body.push(Buffer.concat(this.#body.splice(kept)))
    this.#unread = Buffer.from(this.#unread)
    return undefined
  }

  /** The connection has closed, which ends only a body that has no length. */
  end(): Reply | undefined {
    return this.#awaits === "close" ? this.#reply() : undefined
  }

  /** Whether the connection can take another request. */
  get isReusable(): boolean {
    const closes = this.#head.startsWith("HTTP/1.0") || /close/i.test(connectionIn(this.#head) ?? "")
    return this.#awaits === "nothing" && this.#unread.length === 0 && !closes
  }

  /** False if it needs more bytes. */
  #advance(): boolean {
    if (this.#awaits === "body" || this.#awaits === "chunk" || this.#awaits === "close") return this.#takeBody()
    const line = this.#takeUpTo(this.#awaits === "head" ? "\r\n\r\n" : "\r\n")
    if (line === undefined) return false
    if (this.#awaits === "head") this.#begin(line)
    else if (this.#awaits === "size") this.#beginChunk(line)
    else if (this.#awaits === "trailer") this.#awaits = line === "" ? "nothing" : "trailer"
    else if (line === "") this.#awaits = "size"
    else throw new Error("a chunk of its reply is longer than it says")
    return true
  }

  #begin(head: string): void {
    const [status, length] = [Number(STATUS.exec(head)?.[1]), lengthIn(head)]
    if (!status || !/^\d+$/.test(length ?? "0")) throw new Error("its reply is not HTTP")
    // The true reply follows one that only informs.
    if (status < 200) return
    this.#head = head
    this.#status = status
    this.#lacking = Number(length ?? Number.POSITIVE_INFINITY)
    if (status === 204 || status === 304) this.#awaits = "nothing"
    else if (/chunked$/i.test(encodingIn(head) ?? "")) this.#awaits = "size"
    else this.#awaits = length === undefined ? "close" : "body"
  }

  #beginChunk(line: string): void {
    if (!/^[\da-f]+\s*(;|$)/i.test(line)) throw new Error("a chunk of its reply has no size")
    this.#lacking = Number.parseInt(line, 16)
    this.#awaits = this.#lacking > 0 ? "chunk" : "trailer"
  }

  #takeBody(): boolean {
    const count = Math.min(this.#lacking, this.#unread.length)
    if (count > 0) this.#body.push(this.#unread.subarray(0, count))
    this.#unread = count === this.#unread.length ? NO_BYTES : this.#unread.subarray(count)
    this.#lacking -= count
    if (this.#lacking > 0) return false
    this.#awaits = this.#awaits === "chunk" ? "chunk's end" : "nothing"
    return true
  }

  #takeUpTo(ending: string): string | undefined {
    const end = this.#unread.indexOf(ending, 0, "latin1")
    if (end < 0 && this.#unread.length > LONGEST_HEAD) throw new Error("its reply is not HTTP")
    if (end < 0) return undefined
    const line = this.#unread.toString("latin1", 0, end)
    this.#unread = this.#unread.subarray(end + ending.length)
    return line
  }

  #reply(): Reply {
    const [first = NO_BYTES] = this.#body
    const text = (this.#body.length > 1 ? Buffer.concat(this.#body) : first).toString()
    return {
      status: this.#status,
      text,
      retryAfter: this.#status === 429 ? Number(retryAfterIn(this.#head)) : Number.NaN,
    }
  }
}
