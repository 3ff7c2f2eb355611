/** Whether a task leaves a model room. With no tokenizer, tokens are estimated from characters. */

import type { Episode } from "../episode/episode.ts"
import { asFunctionTool, type ToolSchema } from "../episode/messages.ts"
import { sum } from "../sum.ts"
import type { Spec } from "../task/schema.ts"
import { exchangesOf, type Flaw } from "./findings.ts"

const CHARACTERS_PER_TOKEN = 4
/** That of the default model. */
const CONTEXT = 8192

const tokensIn = (text: string) => Math.round(text.length / CHARACTERS_PER_TOKEN)

export function flawsOfTools(
  tools: ReadonlyArray<ToolSchema>,
  { limits, solution }: Spec,
  context = Math.max(CONTEXT, limits.tokens),
): Array<Flaw> {
  const sizes = tools.map((tool) => ({ name: tool.name, tokens: tokensIn(JSON.stringify(asFunctionTool(tool))) }))
  const total = sum(sizes.map(({ tokens }) => tokens))
  if (total * 3 <= context) return []
  const largest = sizes.sort((a, b) => b.tokens - a.tokens).slice(0, 3)
  const called = new Set(solution?.flatMap((step) => ("tool" in step ? step.tool : [])))
  const share = `${Math.round((100 * total) / context)}% of a context of ${context}`
  return [
    {
      kind: "crowded",
      message: `The tools' descriptions take about ${total} tokens, ${share}. Name the tools that are needed in \`tools\`.`,
      evidence: [
        `the largest of ${tools.length}: ${largest.map(({ name, tokens }) => `${name} (${tokens})`).join(", ")}`,
        ...(called.size > 0 ? [`the solution calls: ${[...called].join(", ")}`] : []),
      ],
    },
  ]
}

export function flawsOfLength(solved: Episode, { limits, solution }: Spec): Array<Flaw> {
  const answers = (solution ?? []).flatMap((step) => ("answer" in step ? step.answer : []))
  const total = sum([...exchangesOf(solved).map(({ asked, result }) => asked + result), ...answers].map(tokensIn))
  const message = `The solution and its results take about ${total} tokens, and limits.tokens is ${limits.tokens}.`
  return total > limits.tokens ? [{ kind: "tooLong", message, evidence: [] }] : []
}
