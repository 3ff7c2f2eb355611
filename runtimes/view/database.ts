/** The SQLite file of one run's index. All in it can be had again from the run, so one that is damaged is thrown away. */
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, utimesSync } from "node:fs"
import { hostname } from "node:os"
import { dirname, join } from "node:path"
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite"
import { describe } from "../../core/errors.ts"
import { kept } from "../../core/kept.ts"
import { cacheFolder, digestOf } from "../../providers/host/installs.ts"

/** Raise it when the tables, or what is put in them, change. */
const VERSION = 1
const UNUSED_DAYS = 30

/** A block is a stretch of whole lines of `episodes.jsonl`. Every table has `line`: a row's own, or its block's first. */
const TABLES = `
  CREATE TABLE IF NOT EXISTS progress (only INTEGER PRIMARY KEY, json TEXT);
  CREATE TABLE IF NOT EXISTS blocks (line INTEGER PRIMARY KEY, lines, start, stop, digest);
  CREATE TABLE IF NOT EXISTS damaged (line INTEGER PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS episodes (
    line INTEGER PRIMARY KEY, step, split, reward, stop, fault, turns, calls, tokens, rated, surprisal, oldest,
    began, seconds, task, tools, id, "group", start, length, digest
  );
  CREATE INDEX IF NOT EXISTS episodes_id ON episodes (id);
  CREATE INDEX IF NOT EXISTS episodes_group ON episodes ("group");
  CREATE TABLE IF NOT EXISTS details (line INTEGER PRIMARY KEY, preview, spans);
  CREATE TABLE IF NOT EXISTS texts (line INTEGER PRIMARY KEY, ends, owned, passages);
  CREATE TABLE IF NOT EXISTS requests (line INTEGER PRIMARY KEY, began, ended, times);
  CREATE TABLE IF NOT EXISTS calls (line, step, split, tool, calls, errors, seconds);
  CREATE INDEX IF NOT EXISTS calls_step ON calls (step);
  CREATE INDEX IF NOT EXISTS calls_line ON calls (line);`

export const BY_LINE = ["blocks", "damaged", "episodes", "details", "texts", "requests", "calls"] as const

export const isBusy = (error: unknown): boolean => /database is locked/.test(describe(error))

export const isDamaged = (error: unknown): boolean =>
  /malformed|not a database|no such (table|column)|unsupported file format/.test(describe(error))

const indexFolder = () => join(cacheFolder(), "views")

/** Each machine has its own, since SQLite's shared memory does not work across a network's file system. */
export const indexFileOf = (run: string): string =>
  join(indexFolder(), `${digestOf([hostname(), run])}.v${VERSION}.sqlite`)

/** An index holds a run's text, which others may have no right to. Node's own recursion would never end under /proc. */
function makePrivateFolder(path: string): void {
  if (existsSync(path)) return
  if (dirname(path) !== path) makePrivateFolder(dirname(path))
  try {
    mkdirSync(path, { mode: 0o700 })
  } catch (error) {
    if (!existsSync(path)) throw error
  }
}

export function removeIndex(file: string): void {
  for (const ending of ["-wal", "-shm", ""]) rmSync(file + ending, { force: true })
}

export function removeUnusedIndexes(): void {
  for (const name of readdirSync(indexFolder()).filter((each) => each.endsWith(".sqlite"))) {
    const file = join(indexFolder(), name)
    if (Date.now() - statSync(file).mtimeMs > UNUSED_DAYS * 86_400_000) removeIndex(file)
  }
}

export const asBlob = ({ buffer }: Uint32Array | Float64Array): Uint8Array => new Uint8Array(buffer)
/** A copy, since a blob may start anywhere in its buffer. */
export const bufferOf = (blob: Uint8Array): ArrayBuffer => new Uint8Array(blob).buffer

type Values = ReadonlyArray<SQLInputValue>

export class Database {
  readonly #sqlite: DatabaseSync
  readonly #statements = new Map<string, StatementSync>()

  /** With no file, SQLite keeps it in a temporary one. */
  constructor(file?: string) {
    if (file) makePrivateFolder(dirname(file))
    this.#sqlite = new DatabaseSync(file ?? "")
    try {
      if (file) utimesSync(file, new Date(), new Date())
      this.#sqlite.exec("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
      if (this.one<{ user_version: number }>("PRAGMA user_version")?.user_version === VERSION) return
      this.transaction("IMMEDIATE", () => this.#sqlite.exec(`${TABLES} PRAGMA user_version = ${VERSION}`))
    } catch (error) {
      this.close()
      throw error
    }
  }

  /** An `IMMEDIATE` one fails at once while another process writes. */
  transaction<A>(kind: "DEFERRED" | "IMMEDIATE", work: () => A): A {
    this.#sqlite.exec(`BEGIN ${kind}`)
    try {
      const result = work()
      this.#sqlite.exec("COMMIT")
      return result
    } finally {
      if (this.#sqlite.isTransaction) this.#sqlite.exec("ROLLBACK")
    }
  }

  run(sql: string, ...values: Values): void {
    this.#prepared(sql).run(...values)
  }

  insert(table: (typeof BY_LINE)[number], row: Readonly<Record<string, SQLInputValue>>): void {
    const names = Object.keys(row)
    this.run(`INSERT INTO ${table} ("${names.join('","')}") VALUES (${names.map(() => "?")})`, ...Object.values(row))
  }

  one<Row>(sql: string, ...values: Values): Row | undefined {
    return (this.#prepared(sql).get(...values) ?? undefined) as Row | undefined
  }

  all<Row>(sql: string, ...values: Values): Array<Row> {
    return this.#prepared(sql).all(...values) as Array<Row>
  }

  each<Row>(sql: string, ...values: Values): Iterable<Row> {
    return this.#prepared(sql).iterate(...values) as Iterable<Row>
  }

  close(): void {
    this.#sqlite.close()
  }

  #prepared(sql: string): StatementSync {
    // Filters combine in thousands of ways.
    return kept(this.#statements, sql, () => this.#sqlite.prepare(sql), 200)
  }
}
