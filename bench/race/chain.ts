/** The race's task: follow a chain of numbers through one tool. No entrant can reach its end without every call. */
export const FILLER =
  "The record was found in the north archive, on the third shelf of the reading room. It was copied from the harbour " +
  "master's ledger, checked against the tide tables, and is in good order. It points to one other record."

export const TOOL = {
  name: "follow",
  description: "Reads the record with this number, and gives the number of the next one.",
  filler: FILLER,
}

export const SYSTEM =
  "You are an archivist. Each record in the archive points to another. Use the tool to read a record, and never guess " +
  "a number. When you have read as many records as you were asked to, answer with the last number that you were given, " +
  "and with nothing else."

export const VALUE_DIGITS = 6
export const SERVER_DIGITS = 9
export const IN_PROCESS = "0".repeat(SERVER_DIGITS)

const after = (value: number): number => ((value * 7 + 3) % 900_000) + 100_000

/** The tool's result. It names its server, so the engine can count them. */
export const follow = (value: number, server = IN_PROCESS, filler = FILLER): string =>
  `${filler} Server ${server}. Next: ${after(value)}`

export type Row = Readonly<Record<"prompt" | "answer", string>>

/** No two prompts are the same. */
export const rowsOf = (episodes: number, turns: number): Array<Row> =>
  Array.from({ length: episodes }, (_, index) => {
    const start = 100_000 + index
    const end = Array.from({ length: turns - 1 }).reduce<number>(after, start)
    return { prompt: `Follow the chain to its end. Start from record ${start}`, answer: String(end) }
  })

/** What every entrant is given, as a JSON file. */
export interface Workload {
  readonly url: string
  readonly model: string
  readonly system: string
  readonly rows: ReadonlyArray<Row>
  readonly concurrency: number
  readonly tool: typeof TOOL
  /** The command of a stdio server, of which each episode starts its own. With none, the tool is a function. */
  readonly server: ReadonlyArray<string> | null
  readonly out: string
}
