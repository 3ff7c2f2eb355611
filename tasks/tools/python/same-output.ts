/** Whether a program printed what a test expects. */
import { strip } from "../../../core/episode/python-text.ts"

const INTEGER = /^[+-]?\d+$/
/** `Number` also reads `0x1F` and `Infinity`. */
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i

/** Space around a line does not count, and lines that are each one decimal number need only be close. */
export function sameOutput(output: string, expected: string): boolean {
  const linesOf = (text: string) =>
    strip(text)
      .split(/\r\n?|\n/)
      .map(strip)
  if (linesOf(output).join("\n") === linesOf(expected).join("\n")) return true
  const [got, wanted] = [linesOf(output).filter(Boolean), linesOf(expected).filter(Boolean)]
  if (got.length !== wanted.length || !wanted.some((line) => DECIMAL.test(line) && !INTEGER.test(line))) return false
  return wanted.every((line, at) => {
    const [given, exact] = [Number(got[at]), Number(line)]
    if (!DECIMAL.test(line) || !Number.isFinite(exact)) return got[at] === line
    return Math.abs(given - exact) <= (INTEGER.test(line) ? 0 : 1e-8 + 1e-5 * Math.abs(exact))
  })
}
