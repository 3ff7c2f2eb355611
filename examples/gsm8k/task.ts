/** GSM8K with a calculator. Set GSM8K to the folder that holds the rows; docs/tasks.md has the command. */
import type { TaskFile } from "tiltyard"

const OPERATIONS: Readonly<Record<string, (left: number, right: number) => number>> = {
  "+": (left, right) => left + right,
  "-": (left, right) => left - right,
  "*": (left, right) => left * right,
  "/": (left, right) => left / right,
}

function calculate({ expression }: Readonly<Record<string, unknown>>): string {
  const [, left, operator = "", right] =
    /^(-?[\d.]+)([-+*/])(-?[\d.]+)$/.exec(String(expression).replaceAll(" ", "")) ?? []
  const value = OPERATIONS[operator]?.(Number(left), Number(right))
  if (value === undefined || !Number.isFinite(value))
    throw new Error("Give two numbers and one of + - * /, such as 48/2.")
  return String(Number(value.toPrecision(12)))
}

export default {
  name: "gsm8k",
  dataset: ["${GSM8K}/train-1.jsonl", "${GSM8K}/train-2.jsonl"],
  heldOut: "${GSM8K}/test.jsonl",
  instruction: "{{question}}\nUse the calculator, then answer with a number.",
  tools: [
    {
      name: "calculator",
      description: "Works out one operation, such as 48/2.",
      inputSchema: { type: "object", properties: { expression: { type: "string" } }, required: ["expression"] },
      run: calculate,
    },
  ],
  limits: { turns: 4 },
  evaluators: [{ type: "answer", equals: "{{answer}}", compare: "lastNumber" }],

  // The reference answers mark each operation as <<48/2=24>>. Those that fit the calculator make a warm start.
  solution({ answer }) {
    const expressions = [...String(answer).matchAll(/<<(.+?)=/g)].map(([, expression = ""]) => expression)
    const fits = expressions.every((expression) => /^\d+(\.\d+)?[-+*/]\d*\.?\d*[1-9]\d*$/.test(expression))
    if (!fits || expressions.length === 0 || expressions.length > 3) return undefined
    const calls = expressions.map((expression) => ({ tool: "calculator", arguments: { expression } }))
    return [...calls, { answer: String(answer).split("#### ").at(-1) ?? "" }]
  },
} satisfies TaskFile
