/** An evaluator's `extract`: which part of the agent's answer is judged. */
import * as z from "zod"
import { closedObject } from "../../core/problems.ts"
import { lastBoxed } from "../../core/task/boxed.ts"

const Mark = z.string().min(1)

export const Extract = z.union(
  [
    z.enum(["whole", "boxed"]),
    closedObject({ tag: z.string().regex(/^[\w-]+$/) }),
    closedObject({ between: z.tuple([Mark, Mark]) }),
  ],
  {
    error: "must be whole, boxed, { tag: NAME } or { between: [OPEN, CLOSE] }.",
  },
)

export type Extract = z.output<typeof Extract>

/** From the last `open` that is closed to the next `close`. */
function lastBetween(text: string, [open, close]: readonly [string, string]): string | undefined {
  const end = text.lastIndexOf(close)
  const start = end < open.length ? -1 : text.lastIndexOf(open, end - open.length)
  return start < 0 ? undefined : text.slice(start + open.length, text.indexOf(close, start + open.length))
}

const marksOf = (how: Exclude<Extract, string>) =>
  "tag" in how ? ([`<${how.tag}>`, `</${how.tag}>`] as const) : how.between

/** Inside the last `<tag>` that is closed. */
export const lastTagged = (text: string, tag: string): string | undefined => lastBetween(text, marksOf({ tag }))

export const extractFrom = (answer: string, how: Extract): string | undefined =>
  (how === "whole" ? answer : how === "boxed" ? lastBoxed(answer) : lastBetween(answer, marksOf(how)))?.trim()

/** The verdict where `extractFrom` finds nothing. */
export const nothingIn = (how: Extract) => ({
  score: 0,
  reason: `there is no ${how === "whole" ? "answer" : how === "boxed" ? "\\boxed{…}" : marksOf(how).join("…")}`,
})
