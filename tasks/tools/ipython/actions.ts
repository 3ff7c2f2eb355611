/** `ipython_code` in VerlTool's text. */
import * as z from "zod"
import { blocksIn, FENCE, joinFirst, stripEnd } from "../blocks.ts"
import { head } from "../text.ts"
import type { Cell } from "./kernel.ts"

const Call = z.object({
  name: z.string().trim().pipe(z.literal("python")),
  arguments: z.object({ code: z.string().trim().min(1) }),
})

function calledCode(action: string): string | undefined {
  const [call = ""] = blocksIn(action, /<tool_call>/, "</tool_call>")
  try {
    return Call.parse(JSON.parse(call)).arguments.code
  } catch {
    return undefined
  }
}

export const codeIn = (action: string): string | undefined =>
  joinFirst(blocksIn(action, /<python>/, "</python>"), blocksIn(action, /```\n?python/, FENCE)) ?? calledCode(action)

export const WRAPPING = { code: "python", output: "output", fences: ["python"], bareAfterToolCall: true }

const MOST_CHARACTERS = 100 * 1024

/** Where Python's `splitlines` splits. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are line breaks there.
const LINE_BREAK = /\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]/

/** Without the rule and the error's name that stand before the last traceback. */
export function tidyTraceback(stdout: string): string {
  const all = stripEnd(stdout).split(LINE_BREAK)
  if (all.at(-1) === "") all.pop()
  const at = all.findLastIndex((line, index) => /^-+$/.test(line) && all[index + 1]?.includes("Traceback"))
  const title = all[at + 1] ?? ""
  if (at >= 0) all.splice(at, 2, title.slice(title.indexOf("Traceback")))
  return all.join("\n")
}

export function shown({ stdout, stderr, success, packages }: Cell): string {
  const text =
    (success ? stdout : tidyTraceback(stdout)) + (stderr && `\n${success ? "Warnings" : "Stderr"}: ${stderr}`)
  const kept = head(text, MOST_CHARACTERS)
  const moved = kept.replaceAll(packages, "/lib/python3.10/site-packages")
  return head(kept === text ? stripEnd(moved) : moved, MOST_CHARACTERS)
}
