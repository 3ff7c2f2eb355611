/** Puts one block of `episodes.jsonl` into the index. */

import { crc32 } from "node:zlib"
import type { CallRecord } from "../../core/episode/episode.ts"
import { callsIn, type Message, textOf } from "../../core/episode/messages.ts"
import { sampledIn } from "../../core/run/sampled.ts"
import type { StoredEpisode } from "../../core/run/stored-episode.ts"
import { EpisodeLine, parseLine } from "../../core/run/stored-lines.ts"
import { asBlob, type Database } from "./database.ts"
import { type Line, linesOf } from "./lines.ts"
import { Passages } from "./passages.ts"

/** A block ends with the line that takes it this far. It is indexed in one go, while no request is answered. */
export const BLOCK_BYTES = 2 ** 21
const PREVIEW = 160
/** A policy can write a name of any length. */
const LONGEST_TOOL = 200

export type Block = {
  /** The number of its first line, counted from 1. */
  readonly line: number
  readonly lines: number
  readonly start: number
  readonly stop: number
  readonly digest: number
}

type Call = Pick<CallRecord, "tool"> & Partial<CallRecord>

const clipped = (text: string, length: number) => text.slice(0, length).toWellFormed()

/** As it stands in an episode's `tools`. JSON has no raw newline, so no name is a part of another. */
export const toolMark = (tool: string): string => `\n${JSON.stringify(clipped(tool, LONGEST_TOOL))}\n`

/** The instruction may hold turns of the assistant's too. */
const turnsOf = ({ messages }: StoredEpisode) =>
  messages
    .slice(messages.findLastIndex(({ role }) => role === "user" || role === "system") + 1)
    .filter(({ role }) => role === "assistant")

function previewOf({ fault }: StoredEpisode, last: Message | undefined): string {
  const calls = (last ? callsIn(last) : []).map((call) => `${call.function.name} ${call.function.arguments}`)
  const text = fault?.message ?? (textOf(last?.content ?? "").trim() || calls.join(" "))
  return clipped(
    text
      .slice(0, 4 * PREVIEW)
      .replace(/\s+/g, " ")
      .trim(),
    PREVIEW,
  )
}

function oldestVersion({ sequences }: StoredEpisode): number | null {
  let oldest: number | null = null
  for (const { versions } of sequences) {
    for (const version of versions) if (typeof version === "number") oldest = Math.min(oldest ?? version, version)
  }
  return oldest
}

/** Callers of `serve` choose their own names, and may use an id again, or a group's name in another step. */
function uniqueNames(database: Database, { id, group, step, split }: StoredEpisode, line: number) {
  const namesake = database.one<{ step: number; split: string }>(
    'SELECT step, split FROM episodes WHERE "group" = ? LIMIT 1',
    group,
  )
  return {
    id: database.one("SELECT 1 FROM episodes WHERE id = ?", id) ? `${id}~${line}` : id,
    group: namesake && (namesake.step !== step || namesake.split !== split) ? `${group}~${split}-${step}` : group,
  }
}

/** Gives its calls. */
function addEpisode(database: Database, episode: StoredEpisode, line: number, { start, length }: Line, digest: number) {
  const { task, step, split, reward, stop, fault, sequences, trace } = episode
  const turns = turnsOf(episode)
  const calls: ReadonlyArray<Call> =
    trace?.calls ?? turns.flatMap(callsIn).map((call) => ({ tool: call.function.name }))
  const { tokens, rated, surprisal } = sampledIn(sequences)
  database.insert("episodes", {
    ...{ line, start, length, digest, task, step, split, reward, stop, rated, surprisal },
    ...uniqueNames(database, episode, line),
    fault: fault?.by ?? null,
    turns: turns.length,
    calls: calls.length,
    tokens: sequences.length > 0 ? tokens : null,
    oldest: oldestVersion(episode),
    began: trace?.began ?? null,
    seconds: trace ? trace.spans.reduce((end, [, , to]) => Math.max(end, to), 0) / 1000 : null,
    tools: [...new Set(calls.map(({ tool }) => toolMark(tool)))].join(""),
  })
  const spans = trace ? JSON.stringify(trace.spans) : null
  database.insert("details", { line, preview: previewOf(episode, turns.at(-1)), spans })
  return calls
}

class CallTotals {
  readonly #rows = new Map<
    string,
    { step: number; split: string; tool: string; calls: number; errors: number; seconds: Array<number> }
  >()

  add({ step, split }: StoredEpisode, { tool: name, isError, seconds }: Call): void {
    const tool = clipped(name, LONGEST_TOOL)
    const key = `${step} ${split} ${tool}`
    const row = this.#rows.get(key) ?? { step, split, tool, calls: 0, errors: 0, seconds: [] }
    this.#rows.set(key, row)
    row.calls++
    if (isError) row.errors++
    // To three digits, so that percentiles can be had from a bounded count of values.
    if (seconds !== undefined) row.seconds.push(Number(seconds.toPrecision(3)))
  }

  store(database: Database, line: number): void {
    for (const row of this.#rows.values()) {
      database.insert("calls", { ...row, line, seconds: asBlob(Float64Array.from(row.seconds)) })
    }
  }
}

const chained = (digest: number, ofLine: number) => (Math.imul(digest, 31) + ofLine) | 0

/** Whether the file still holds what the block was made from. */
export function isIntact(file: string, block: Block): boolean {
  let digest = 0
  for (const { start, length, bytes } of linesOf(file, block.start)) {
    digest = chained(digest, crc32(bytes))
    if (start + length >= block.stop) return start + length === block.stop && digest === block.digest
  }
  return false
}

/** Gives nothing if no whole line begins at `start`. */
export function addBlock(database: Database, file: string, start: number, line: number): Block | undefined {
  const [passages, totals] = [new Passages(), new CallTotals()]
  const times: Array<number> = []
  const block = { line, lines: 0, start, stop: start, digest: 0 }
  for (const read of linesOf(file, start)) {
    const [number, digest] = [line + block.lines++, crc32(read.bytes)]
    const episode = parseLine(read.bytes.toString(), EpisodeLine)
    passages.add(episode)
    if (episode) {
      for (const call of addEpisode(database, episode, number, read, digest)) totals.add(episode, call)
      const { began = 0, spans = [] } = episode.trace ?? {}
      for (const [place, from, to] of spans) if (place === "engine") times.push(began + from, began + to)
    } else database.insert("damaged", { line: number })
    block.digest = chained(block.digest, digest)
    block.stop += read.length
    if (block.stop - start >= BLOCK_BYTES) break
  }
  if (block.lines === 0) return undefined
  database.insert("blocks", block)
  database.insert("texts", { line, ...passages.pack() })
  totals.store(database, line)
  if (times.length > 0) {
    const [began, ended] = [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))]
    database.insert("requests", { line, began, ended, times: asBlob(Float64Array.from(times)) })
  }
  return block
}
