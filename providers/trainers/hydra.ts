/** Hydra's grammar for a command line. */

export type Value = string | number | boolean | ReadonlyArray<number | string>

/** Other text is quoted, or Hydra would read `1e3` as a number and `a,b` as a sweep. */
const PLAIN = /^(?!(null|true|false|inf|nan)$)[a-z/][\w./-]*$/i

function write(value: Value): string {
  if (typeof value === "object") return `[${value.map(write).join(",")}]`
  if (typeof value !== "string" || PLAIN.test(value)) return String(value)
  // A backslash escapes only on the way to a quote.
  return `'${value.replace(/(\\*)('|$)/g, (_, slashes, quote) => slashes + slashes + (quote && `\\${quote}`))}'`
}

const isOverride = (word: string) => /^~|^[^-].*=/s.test(word)

/** The later of two overrides wins. Flags go first, as Hydra takes no override after one that follows an override. */
export const commandLine = (ours: Readonly<Record<string, Value>>, theirs: ReadonlyArray<string>): Array<string> => [
  ...theirs.filter((word) => !isOverride(word)),
  ...Object.entries(ours).map(([key, value]) => `${key}=${write(value)}`),
  ...theirs.filter(isOverride),
]

/** The last value that these words give each key, as text. */
export const valuesIn = (words: ReadonlyArray<string>): ReadonlyMap<string, string> =>
  new Map(
    words.flatMap((word) => {
      const [, key, , value] = /^\+*([\w.]+)=(["']?)(.*)\2$/s.exec(word) ?? []
      return key === undefined || value === undefined ? [] : [[key, value]]
    }),
  )
