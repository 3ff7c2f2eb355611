/** Each token's share of a sequence's text. */

const UNFINISHED = /\uFFFD+$/
/** No character has more bytes, so tokens that are still no text by then never will be. */
const MOST_HELD = 4

/** Tokens are decoded after those before them, since a decoder may drop a first token's space or join its bytes. */
export function tokenTexts(ids: ReadonlyArray<number>, decode: (ids: Array<number>) => string): Array<string> {
  /** Where decoding starts, and where the last token ends whose text was whole. */
  let [from, settled] = [0, 0]
  /** How many characters of that decoding earlier tokens have had. */
  let shown = 0
  /** How many tokens in a row have added none. */
  let silent = 0
  return ids.map((_, at) => {
    const text = decode(ids.slice(from, at + 1))
    const whole = text.replace(UNFINISHED, "")
    silent = whole.length > shown ? 0 : silent + 1
    if (whole !== text && silent < MOST_HELD && at < ids.length - 1) {
      const own = whole.slice(shown)
      shown += own.length
      return own
    }
    const own = text.slice(shown)
    from = settled
    settled = at + 1
    silent = 0
    shown = decode(ids.slice(from, settled)).length
    return own
  })
}
