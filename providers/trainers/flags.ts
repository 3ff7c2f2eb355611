/** Reads the user's words for a trainer that takes `--flag value` or `--flag=value`. */

/** The last value of a flag, which is the one that counts. One with no value has "". */
export function flagValue(words: ReadonlyArray<string>, flag: string): string | undefined {
  const at = words.findLastIndex((word) => word === flag || word.startsWith(`${flag}=`))
  if (at < 0) return undefined
  const [word = "", next = ""] = words.slice(at)
  return word === flag ? (next.startsWith("--") ? "" : next) : word.slice(flag.length + 1)
}

/** Without a flag that takes one value. */
export const withoutFlag = (words: ReadonlyArray<string>, flag: string): Array<string> =>
  words.filter((word, at) => word !== flag && words[at - 1] !== flag && !word.startsWith(`${flag}=`))
