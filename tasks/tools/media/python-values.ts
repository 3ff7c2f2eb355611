/** A model's JSON as Python reads it, since VerlTool's replies depend on Python's types and quote its errors. */
import * as Result from "effect/Result"

/** A number written as `1.0`, which Python does not take for an integer. */
class WholeFloat {
  readonly value: number
  constructor(value: number) {
    this.value = value
  }
}

export function fromJson(text: string): unknown {
  try {
    return JSON.parse(text, (_, value: unknown, context?: { readonly source?: string }) =>
      Number.isInteger(value) && /[.e]/i.test(context?.source ?? "") ? new WholeFloat(Number(value)) : value,
    )
  } catch {
    return undefined
  }
}

export function typeName(value: unknown): string {
  if (value === null || value === undefined) return "NoneType"
  if (value instanceof WholeFloat) return "float"
  if (typeof value === "number") return Number.isInteger(value) ? "int" : "float"
  if (typeof value === "boolean") return "bool"
  if (typeof value === "string") return "str"
  return Array.isArray(value) ? "list" : "dict"
}

export const isDict = (value: unknown): value is Readonly<Record<string, unknown>> => typeName(value) === "dict"

export const isInt = (value: unknown): boolean => ["int", "bool"].includes(typeName(value))

/** Text is no number here. */
export function numberOf(value: unknown): number | undefined {
  if (value instanceof WholeFloat) return value.value
  return typeof value === "number" || typeof value === "boolean" ? Number(value) : undefined
}

/** `int(value)`, or nothing where that raises. */
export function toInt(value: unknown): number | undefined {
  if (typeof value === "string") return /^[+-]?\d+$/.test(value.trim()) ? Number(value) : undefined
  const number = numberOf(value)
  return number === undefined ? undefined : Math.trunc(number)
}

/** `float(value)`, or the message that it raises. */
export function toFloat(value: unknown): Result.Result<number, string> {
  const number = numberOf(value)
  if (number !== undefined) return Result.succeed(number)
  if (typeof value !== "string")
    return Result.fail(`float() argument must be a string or a real number, not '${typeName(value)}'`)
  const text = value.trim()
  if (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text)) return Result.succeed(Number(text))
  if (/^[+-]?inf(inity)?$/i.test(text)) return Result.succeed(text.startsWith("-") ? -Infinity : Infinity)
  return Result.fail(`could not convert string to float: '${value}'`)
}

/** Python's `round`, which takes a half to the even side. */
export const round = (value: number): number =>
  Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value)
