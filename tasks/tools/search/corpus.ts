/** Reads a corpus of passages as a stream: JSON Lines, gzipped or not. */
import { createReadStream } from "node:fs"
import { pipeline } from "node:stream"
import { createGunzip } from "node:zlib"
import { describe } from "../../../core/errors.ts"

const LONGEST_LINE = 16 * 2 ** 20

/** By its first bytes, whatever its name. */
async function open(path: string): Promise<AsyncIterable<Buffer>> {
  for await (const start of createReadStream(path, { end: 1 }))
    if (start[0] === 0x1f && start[1] === 0x8b) return pipeline(createReadStream(path), createGunzip(), () => {})
  return createReadStream(path)
}

/** It drops a byte-order mark. */
const utf8 = new TextDecoder("utf-8", { fatal: true })

function passageOf(line: Buffer): string | undefined {
  const json = utf8.decode(line)
  if (json.trim() === "") return undefined
  const { contents, title, text } = Object(JSON.parse(json))
  if (typeof contents === "string") return contents
  if (typeof text === "string" && typeof (title ?? "") === "string") return `${title ?? ""}\n${text}`
  throw new Error('a line needs "contents", or "title" and "text", as strings.')
}

/** Gives `take` each passage, whose first line is its title. An error names the file and the line. */
export async function readCorpus(path: string, take: (passage: string) => void, signal: AbortSignal): Promise<void> {
  let pieces: Array<Buffer> = []
  let [number, size, count] = [1, 0, 0]
  function gather(piece: Buffer): void {
    pieces.push(piece)
    size += piece.length
    if (size > LONGEST_LINE) throw new Error("the line is over 16 MiB long. A corpus has one JSON object on each line.")
  }
  function endLine(): void {
    const passage = passageOf(Buffer.concat(pieces))
    if (passage !== undefined) {
      take(passage)
      count++
    }
    ;[pieces, size, number] = [[], 0, number + 1]
  }

  try {
    for await (const chunk of await open(path)) {
      signal.throwIfAborted()
      let from = 0
      for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10, from)) {
        gather(chunk.subarray(from, end))
        endLine()
        from = end + 1
      }
      gather(chunk.subarray(from))
    }
    endLine()
  } catch (error) {
    throw new Error(`${path}:${number}: ${error instanceof SyntaxError ? "not JSON: " : ""}${describe(error)}`)
  }
  if (count === 0) throw new Error(`${path} holds no passages.`)
}
