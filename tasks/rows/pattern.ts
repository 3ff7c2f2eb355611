/** `*` stands for any part of a name, and `**` for any folders. Neither takes in a name that starts with a dot. */

interface Pattern {
  /** What lies before the first name with a star. */
  readonly folder: string
  /** Whether it reaches into folders below that one. */
  readonly isDeep: boolean
  /** Those that match, of paths from `folder`, in an order that no machine or locale changes. */
  among(paths: ReadonlyArray<string>): Array<string>
}

export function patternOf(path: string): Pattern {
  const start = path.lastIndexOf("/", path.indexOf("*")) + 1
  const names = path.slice(start).split("/")
  const parts = names.map((name, index) => {
    const slash = index < names.length - 1 ? "/" : ""
    if (name === "**") return `(?:[^./][^/]*/)*${slash ? "" : "[^./][^/]*"}`
    const pieces = name.split(/\*+/).map((piece) => piece.replaceAll(/[^\w]/g, "\\$&"))
    return `${name.startsWith("*") ? "(?!\\.)" : ""}${pieces.join("[^/]*")}${slash}`
  })
  const matcher = new RegExp(`^${parts.join("")}$`)
  return {
    folder: path.slice(0, start),
    isDeep: names.length > 1 || names[0] === "**",
    among: (paths) => paths.filter((each) => matcher.test(each)).sort(),
  }
}
