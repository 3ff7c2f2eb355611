const escaped = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")

const START = 8

/** A pattern for the longest of these texts. Hundreds may begin alike, and are then passed over with one comparison. */
export function anyOf(texts: Iterable<string>): string {
  const longestFirst = [...texts].sort((a, b) => b.length - a.length)
  const choices = [...Map.groupBy(longestFirst, (text) => text.slice(0, START))].map(
    ([start, alike]) => `${escaped(start)}(?:${alike.map((text) => escaped(text.slice(START))).join("|")})`,
  )
  return choices.join("|") || "(?!)"
}
