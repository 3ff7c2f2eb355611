/**
 * Jinja as Python runs it. Left to itself, the JavaScript port prints values as JSON, and fails on ordinary tool
 * schemas, such as one with a parameter that has no `type` or is named `items`.
 */
import { Environment, Interpreter } from "@huggingface/jinja"
import { str, strip, withPythonNumbers } from "../python-text.ts"

export type Value = ReturnType<Interpreter["run"]>
export type Statement = Parameters<Interpreter["evaluate"]>[0]

/** The fields that are read here, of the several kinds of node. */
export interface Node {
  readonly type: string
  readonly value?: unknown
  readonly operand?: Node
  readonly filter?: Node
  readonly callee?: Node
  readonly args?: ReadonlyArray<Node>
  readonly operator?: Node
  readonly left?: Node
  readonly right?: Node
  readonly object?: Node
  readonly property?: Node
  readonly computed?: boolean
}

/** The filter that is put around all that a template prints. */
export const PRINT = "tiltyard_print"

const ON_TEXT = ["string", "upper", "lower", "capitalize", "title", "replace"]
const METHODS = ["items", "keys", "values", "get"]

const scratch = new Environment()

export function wrap(value: unknown): Value {
  scratch.variables.delete("value")
  return scratch.set("value", value)
}

function unwrap({ type, value }: Value): unknown {
  if (Array.isArray(value)) return value.map(unwrap)
  if (value instanceof Map) return Object.fromEntries([...value].map(([key, item]) => [key, unwrap(item)]))
  return type === "NullValue" ? null : value
}

const asText = (value: Value): Value => (value.type === "StringValue" ? value : wrap(str(unwrap(value))))

/** Stands for what has been evaluated, so that it is not evaluated again. */
export const done = (value: Value): Node => ({ type: "Done", value })

export class PythonInterpreter extends Interpreter {
  override evaluate(statement: Statement, environment: Environment): Value {
    const node: Node = statement ?? { type: "Done", value: wrap(undefined) }
    const inner = (part: Node | undefined) => this.evaluate(part, environment)
    const usual = (changed: Partial<Node>) => super.evaluate({ ...node, ...changed }, environment)

    switch (node.type) {
      case "Done":
        return node.value as Value
      case "MemberExpression": {
        const name = String(node.property?.value)
        if (node.computed || !METHODS.includes(name)) break
        const object = inner(node.object)
        return object.builtins.get(name) ?? usual({ object: done(object) })
      }
      case "BinaryExpression": {
        const operator = String(node.operator?.value)
        if (!["~", "+"].includes(operator)) break
        const sides = [inner(node.left), inner(node.right)]
        // Python refuses to add text to a number or `None`, as gpt-oss's template does with an enum's default.
        const addsText =
          sides.some(({ type }) => type === "StringValue") && !sides.some(({ type }) => type === "UndefinedValue")
        if (operator === "~" || addsText) return wrap(sides.map((side) => asText(side).value).join(""))
        const [left = node, right = node] = sides.map(done)
        return usual({ left, right })
      }
      case "FilterExpression": {
        const name = String((node.filter?.callee ?? node.filter)?.value)
        const [first, second] = node.filter?.args ?? []
        const operand = inner(node.operand)
        if (name === PRINT) return asText(operand)
        const on = (value: Value) => usual({ operand: done(value) })
        if (ON_TEXT.includes(name)) return on(asText(operand))
        if (name === "trim" && !first) return wrap(strip(String(asText(operand).value)))
        if (name === "tojson") return wrap(withPythonNumbers(String(on(operand).value)))
        if (!Array.isArray(operand.value)) return on(operand)
        if (name === "join") return on(wrap(operand.value.map((item) => asText(item).value)))
        if (name === "reject" && first?.value === "in") {
          const unwanted = [unwrap(inner(second))].flat()
          return wrap(operand.value.map(unwrap).filter((item) => !unwanted.includes(item)))
        }
        if (name !== "map" || first?.type !== "StringLiteral") return on(operand)
        const filter = { type: "Identifier", value: first.value }
        return wrap(operand.value.map((item) => unwrap(inner({ ...node, operand: done(item), filter }))))
      }
    }
    return super.evaluate(statement, environment)
  }
}
