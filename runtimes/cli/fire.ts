/** Flags as python-fire takes them: `_` or `-` in a name, and a `BOOL` as `--flag`, `--flag True` or `--noflag`. */
import * as z from "zod"
import type { Command } from "./command.ts"

export function asFireReads(flags: Command["flags"]) {
  const plain = (name: string) => name.replaceAll("-", "_")
  const known = new Map(Object.keys(flags).map((flag) => [plain(flag), flag]))
  const isBool = (flag = "") => flags[flag]?.takes === "BOOL"
  return (words: ReadonlyArray<string>): Array<string> =>
    words.map((word, at) => {
      const [, name = "", value] = /^--([\w-]+)(=.*)?$/s.exec(word) ?? []
      const [flag, denied] = [known.get(plain(name)), known.get(plain(name).replace(/^no_?/, ""))]
      if (!flag) return isBool(denied) && !value ? `--${denied}=False` : word
      const isBare = isBool(flag) && (words[at + 1] ?? "--").startsWith("--")
      return `--${flag}${value ?? (isBare ? "=True" : "")}`
    })
}

export const whole = z.coerce.number("must be a whole number.").int("must be a whole number.")
export const bool = (usual: boolean) => z.stringbool("must be True or False.").default(usual)
