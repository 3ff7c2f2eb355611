/** The answer that a text boxes. */
import { lastBoxed } from "../../../core/task/boxed.ts"

const OPENING = "\\boxed{"
const LONGEST_GAP = 40
const MOST_BOXES = 32
const JOINS = /^(?:[\s$,;{}]|\\[()[\], ;]|\\q?quad|\\text|and|or)*$/

/** The last box. Boxes in a row, as in `\boxed{1} or \boxed{2}`, are one list, as math-verify reads them. */
export function boxedAnswer(text: string): string | undefined {
  const boxes: Array<string> = []
  for (let rest = text; boxes.length < MOST_BOXES; ) {
    const box = lastBoxed(rest)
    if (box === undefined) break
    const start = rest.lastIndexOf(OPENING)
    const gap = rest.slice(start + OPENING.length + box.length + 1)
    if (boxes.length > 0 && (gap.length > LONGEST_GAP || !JOINS.test(gap))) break
    boxes.unshift(box.trim())
    rest = rest.slice(0, start)
  }
  return boxes.length === 0 ? undefined : [...new Set(boxes)].join(", ")
}
