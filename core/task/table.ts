/** A file's tasks. Each holds only its number: its row is fetched, and filled in, when it is used. */
import { kept } from "../kept.ts"
import type { Filled, Filler } from "./filler.ts"
import type { Row } from "./functions.ts"
import { lastHeldOut, Numbers, ROW_CHARACTERS, rankOf, type Spool, TOO_LONG } from "./rows.ts"
import type { Spec } from "./schema.ts"
import { type Redact, redactor } from "./secrets.ts"
import type { Origin, Place, Split, Task } from "./task.ts"

/** Ranks on either side of any that a row's content gives. */
const RANKS: Readonly<Record<Split, number>> = { heldOut: -1, train: 2 ** 31 }
const MOST_FILLED = 128
const MOST_REDACTORS = 4096

interface Shared {
  idOf(index: number): string
  readonly origin: Origin
  readonly filler: Filler
  readonly spool: Spool | undefined
}

interface Facts {
  /** With none, `holdOut` decides. */
  readonly split: Split | undefined
  readonly splitBy?: string | undefined
  /** Whether JSON holds all of the row. */
  readonly isPlain: boolean
  readonly isSolved: boolean
}

export class TaskTable {
  readonly tasks: Array<Task> = []
  readonly shared: Shared
  readonly #rows = new Map<number, Row>()
  readonly #ranks = new Numbers()
  readonly #solved = new Numbers()
  readonly #filled = new Map<number, Filled>()
  readonly #redactors = new Map<number, Redact>()
  #lastHeldOut = RANKS.heldOut

  constructor(shared: Shared) {
    this.shared = shared
  }

  add(row: Row, { split, splitBy, isPlain, isSolved }: Facts): void {
    const { spool } = this.shared
    const isSpooled = isPlain && spool !== undefined
    const json = isSpooled || !split ? JSON.stringify(row) : ""
    if (isSpooled && json.length > ROW_CHARACTERS) throw new Error(`${TOO_LONG}.`)
    spool?.add(isSpooled ? json : "")
    if (!isSpooled) this.#rows.set(this.tasks.length, row)
    this.#ranks.push(split ? RANKS[split] : rankOf(splitBy ?? json))
    this.#solved.push(Number(isSolved))
    this.tasks.push(new Proxy({ table: this, index: this.tasks.length }, asTask) as unknown as Task)
  }

  holdOut(share: number): void {
    this.#lastHeldOut = lastHeldOut(this.#ranks.values, share)
  }

  splitAt(index: number): Split {
    return this.#ranks.at(index) <= this.#lastHeldOut ? "heldOut" : "train"
  }

  isSolvedAt(index: number): boolean {
    return this.#solved.at(index) === 1
  }

  rowAt(index: number): Row {
    return this.#rows.get(index) ?? JSON.parse(this.shared.spool?.get(index) ?? "{}")
  }

  specAt(index: number, place?: Place): Spec {
    const { filler, origin } = this.shared
    const isPlaced = place && (origin.usesWorkdir || origin.usesPort)
    return (isPlaced ? filler.fill(this.rowAt(index), place) : this.#filledAt(index)).spec
  }

  redactorAt(index: number): Redact {
    const make = () => {
      const { spec, variables } = this.#filledAt(index)
      return redactor(spec, variables)
    }
    return kept(this.#redactors, index, make, MOST_REDACTORS)
  }

  /** A lease asks for it several times in a row. */
  #filledAt(index: number): Filled {
    return kept(this.#filled, index, () => this.shared.filler.fill(this.rowAt(index)), MOST_FILLED)
  }
}

interface Entry {
  readonly table: TaskTable
  readonly index: number
}

const FIELDS: { readonly [Name in keyof Task]: (entry: Entry) => Task[Name] } = {
  id: ({ table, index }) => table.shared.idOf(index),
  split: ({ table, index }) => table.splitAt(index),
  row: ({ table, index }) => table.rowAt(index),
  origin: ({ table }) => table.shared.origin,
  redact:
    ({ table, index }) =>
    (text) =>
      table.redactorAt(index)(text),
  spec:
    ({ table, index }) =>
    (place) =>
      table.specAt(index, place),
}

const IS_SOLVED = Symbol()

const isField = (name: PropertyKey): name is keyof Task => Object.hasOwn(FIELDS, name)

/** Getters of a class would be lost by `{ ...task }`, and getters of a task's own take Bun 400 bytes. */
const asTask: ProxyHandler<Entry> = {
  get(entry, name) {
    if (name === IS_SOLVED) return entry.table.isSolvedAt(entry.index)
    return isField(name) ? FIELDS[name](entry) : Reflect.get(Object.prototype, name)
  },
  has: (_, name) => isField(name) || name in Object.prototype,
  ownKeys: () => Object.keys(FIELDS),
  getOwnPropertyDescriptor: (entry, name) =>
    isField(name) ? { value: FIELDS[name](entry), enumerable: true, configurable: true } : undefined,
  set: () => false,
}

export const hasSolution = (task: Task): boolean => Reflect.get(task, IS_SOLVED) ?? Boolean(task.spec().solution)

/** Needs no map of ids, as a file's tasks are in the order of their numbers. */
export function taskWithId(tasks: ReadonlyArray<Task>, id: string): Task | undefined {
  const numberOf = (name = "") => Number(name.slice(name.lastIndexOf("/") + 1))
  let [low, high] = [0, tasks.length - 1]
  while (low < high) {
    const middle = (low + high) >>> 1
    if (numberOf(tasks[middle]?.id) < numberOf(id)) low = middle + 1
    else high = middle
  }
  return tasks[low]?.id === id ? tasks[low] : undefined
}
