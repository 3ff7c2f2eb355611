/**
 * Takes a run's logs back to its checkpoint. Lines that will be played again move to `abandoned/`. Only a log's tail is
 * rewritten, through a file that lets a second try finish what a killed first one began.
 */
import { createReadStream, existsSync } from "node:fs"
import { appendFile, mkdir, readdir, rm, truncate, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { describe } from "../../core/errors.ts"
import { type Heads, LOG_ORDER, type Past } from "../../core/run/past.ts"
import { flush, moveIntoPlace } from "./files.ts"

const NEWLINE = 10
/** No string can hold this, as its quotes would be escaped. What follows is most of an episode, and decides nothing. */
const BODY = ',"messages":'

/** Each with its newline, which only the last can lack. */
async function* linesIn(file: string): AsyncGenerator<Buffer> {
  let pieces: Array<Buffer> = []
  for await (const chunk of createReadStream(file, { highWaterMark: 2 ** 20 })) {
    let start = 0
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      yield Buffer.concat([...pieces, chunk.subarray(start, end + 1)])
      pieces = []
      start = end + 1
    }
    if (start < chunk.length) pieces.push(chunk.subarray(start))
  }
  if (pieces.length > 0) yield Buffer.concat(pieces)
}

/** A tail's name holds its log's, and the byte from which it replaces it. */
async function applyTails(run: string): Promise<void> {
  for (const name of await readdir(run)) {
    const [, log, from] = /^(.+\.jsonl)\.from-(\d+)$/.exec(name) ?? []
    if (!log) continue
    await truncate(join(run, log), Number(from))
    for await (const chunk of createReadStream(join(run, name))) await appendFile(join(run, log), chunk)
    await flush(join(run, log))
    await rm(join(run, name))
    await flush(run)
  }
}

async function rewindLog<Log extends keyof Heads>(run: string, log: Log, past: Past): Promise<void> {
  const file = join(run, `${log}.jsonl`)
  if (!existsSync(file)) return
  const [tail, abandoned] = [`${file}.partial`, join(run, "abandoned", `${log}.jsonl`)]
  let keptBytes = 0
  let number = 0
  let cut = false

  function stays(line: Buffer): boolean {
    if (line.at(-1) !== NEWLINE) return false
    // A tool may have a parameter of that name.
    const body = log === "toolsets" ? -1 : line.indexOf(BODY)
    try {
      return past.keeps[log](JSON.parse(body < 0 ? line.toString() : `${line.subarray(0, body)}}`))
    } catch (error) {
      throw new Error(`${file}:${number}: this line is damaged: ${describe(error)}`)
    }
  }

  for await (const line of linesIn(file)) {
    number++
    if (stays(line)) {
      if (cut) await appendFile(tail, line)
      else keptBytes += line.length
      continue
    }
    if (!cut) await Promise.all([writeFile(tail, ""), mkdir(join(run, "abandoned"), { recursive: true })])
    cut = true
    if (line.at(-1) === NEWLINE) await appendFile(abandoned, line)
  }
  if (cut) await moveIntoPlace(tail, `${file}.from-${keptBytes}`)
}

/** Also adds what stays to `past`. */
export async function rewind(run: string, past: Past): Promise<void> {
  await applyTails(run)
  for (const log of LOG_ORDER) await rewindLog(run, log, past)
  await applyTails(run)
}
