/** Reading actions and writing replies as Python would, in time linear in the text. */

/** From the first `open` to the next `close`. Neither pattern may have the `g` flag. */
export function firstBetween(text: string, open: RegExp, close: RegExp): string | undefined {
  const opened = open.exec(text)
  if (!opened) return undefined
  const rest = text.slice(opened.index + opened[0].length)
  const end = rest.search(close)
  return end < 0 ? undefined : rest.slice(0, end)
}

/** `text[:count]`, which counts code points. */
export const head = (text: string, count: number): string =>
  text.length <= count ? text : [...text.slice(0, 2 * count)].slice(0, count).join("")

/** `f"{value:.Nf}"`. Unlike `toFixed`, it rounds an exact half to even. */
export function fixed(value: number, digits: number): string {
  const exact = value.toFixed(digits + 60)
  return /[02468]50{59}$/.test(exact) ? exact.slice(0, -60) : value.toFixed(digits)
}

/** JSON as `json.dumps` writes it by default, in ASCII alone. */
export const inAscii = (json: string): string =>
  json.replace(/[\x7f-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
