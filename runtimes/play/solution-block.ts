/** What a person played, as a `solution` that serves every row and every environment. */
import { escape as escapeRegExp } from "effect/RegExp"
import type { Step } from "../../core/episode/solution.ts"
import type { Row } from "../../core/task/functions.ts"

/** A shorter value is a row's only where it is all of a text. */
const DISTINCT_CHARACTERS = 3

/** Where a step holds the work folder or a value of the row, it gets the placeholder. `evaluators` are as written. */
export function asSolution(steps: ReadonlyArray<Step>, row: Row, workdir: string, evaluators: unknown): Array<Step> {
  // Two fields may be equal in this row alone. The one that is scored is more likely meant.
  const isScored = ([name]: [string, unknown]) => Number(JSON.stringify([evaluators]).includes(`{{${name}}}`))
  const likelyFirst = Object.fromEntries(Object.entries(row).sort((a, b) => isScored(b) - isScored(a)))
  const fields = Object.entries<unknown>({ workdir, ...likelyFirst }).filter(
    (field): field is [string, string | number] =>
      /^\w+$/.test(field[0]) && ["string", "number"].includes(typeof field[1]) && field[1] !== "",
  )
  const holding = (text: string) => fields.find(([, value]) => String(value) === text)?.[0]
  const parts = fields
    .map(([, value]) => String(value))
    .filter((text) => text.length >= DISTINCT_CHARACTERS)
    .sort((a, b) => b.length - a.length)
    .map((text) => String.raw`|(?<![\p{L}\p{N}_])${escapeRegExp(text)}(?![\p{L}\p{N}_])`)
  const pattern = new RegExp(String.raw`\{\{${parts.join("")}`, "gu")

  function inText(text: string): string {
    const whole = holding(text)
    if (whole) return `{{${whole}}}`
    return text.replace(pattern, (found) => (found === "{{" ? "\\{{" : `{{${holding(found)}}}`))
  }
  // A placeholder that is a whole value keeps the type that it has in the row.
  function inValue(value: unknown): unknown {
    const same = fields.find((field) => field[1] === value)
    if (same) return `{{${same[0]}}}`
    if (typeof value === "string") return holding(value) ? value : inText(value)
    if (Array.isArray(value)) return value.map(inValue)
    if (typeof value !== "object" || value === null || Object.hasOwn(value, "rawJSON")) return value
    return inFields(value)
  }
  const inFields = (fields: object) =>
    Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, inValue(value)]))

  return steps.map((step) => {
    if ("tool" in step) return { tool: step.tool, arguments: inFields(step.arguments) }
    return "action" in step ? { action: inText(step.action) } : { answer: inText(step.answer) }
  })
}

/** JSON is YAML, once the control characters that it leaves as they are have been spelt out. */
const written = (value: unknown) =>
  JSON.stringify(value).replace(/\p{Cc}/gu, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`)

export function solutionBlock(steps: ReadonlyArray<Step>): string {
  const lines = steps.map((step) => Object.entries(step).map(([key, value]) => `${key}: ${written(value)}`))
  return ["solution:", ...lines.map((fields) => `  - { ${fields.join(", ")} }`)].join("\n")
}
