/**
 * Finds out whether a template's output can depend on what some texts say. Each is watched: to print it, or to add text to
 * it, is allowed, and any other use has to read its `value`. If none did, one rendering serves for all texts.
 */
import type { Environment } from "@huggingface/jinja"
import { done, type Node, PRINT, PythonInterpreter, type Statement, type Value, wrap } from "./interpreter.ts"

export class BlankInterpreter extends PythonInterpreter {
  hasLooked = false
  readonly #blank: string
  readonly #watched = new Map<Value, string>()

  /** It watches each text among the variables that holds `blank`. */
  constructor(environment: Environment, blank: string) {
    super(environment)
    this.#blank = blank
    for (const variable of environment.variables.values()) this.#watchWithin(variable)
  }

  override evaluate(statement: Statement, environment: Environment): Value {
    const node: Node | undefined = statement
    const inner = (part: Node | undefined) => this.evaluate(part, environment)
    const usual = (changed: Partial<Node>) => super.evaluate({ type: "", ...node, ...changed }, environment)
    const textOf = (value: Value) => this.#watched.get(value) ?? String(value.value)

    if (node?.type === "FilterExpression" && node.filter?.value === PRINT) {
      const operand = inner(node.operand)
      return this.#watched.has(operand) ? wrap(textOf(operand)) : usual({ operand: done(operand) })
    }
    if (node?.type === "BinaryExpression" && ["~", "+"].includes(String(node.operator?.value))) {
      const [left, right] = [inner(node.left), inner(node.right)]
      if (left.type !== "StringValue" || right.type !== "StringValue")
        return usual({ left: done(left), right: done(right) })
      return this.#watchWithin(wrap(textOf(left) + textOf(right)))
    }
    // Its filter reads what the block has printed, and may leave no trace of a blank.
    if (node?.type === "FilterStatement") this.hasLooked = true
    const value = super.evaluate(statement, environment)
    // What a macro or a block has printed is no longer watched, so any use of that counts.
    if (node?.type !== "Program" && !this.#watched.has(value) && this.#holdsBlank(value)) this.hasLooked = true
    return value
  }

  #holdsBlank({ value }: Value): boolean {
    return typeof value === "string" && value.includes(this.#blank)
  }

  #watchWithin(whole: Value): Value {
    const { value } = whole
    if (Array.isArray(value) || value instanceof Map) for (const item of value.values()) this.#watchWithin(item)
    if (!this.#holdsBlank(whole)) return whole
    this.#watched.set(whole, String(value))
    const get = () => {
      this.hasLooked = true
      return value
    }
    return Object.defineProperty(whole, "value", { get })
  }
}
