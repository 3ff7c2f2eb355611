/** A chain's functions, as in `json -> get(routes) -> foreach -> len`. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { Threw } from "../../../core/environment/task-context.ts"
import { strip } from "../../../core/episode/python-text.ts"
import { describe, type Fault } from "../../../core/errors.ts"
import type { Work } from "../../../core/task/evaluators/evaluator.ts"
import { loads } from "./values.ts"

/** `isRaw` is for functions that were written for MCP-Universe, whose `raw` wraps a value once more. */
export interface Leaf {
  readonly value: unknown
  readonly isRaw?: boolean
}

/** One value, or what `foreach` made of it. */
export type Tree = Leaf | Array<Tree>

export type ChainFunction = (input: Tree, args: ReadonlyArray<string>, work: Work) => Effect.Effect<Tree, Fault | Threw>

interface Step {
  readonly name: string
  readonly args: ReadonlyArray<string>
}

/** Arguments are text, with no quoting, and end at the first `)`. */
export const parseSteps = (chain: string): Array<Step> =>
  chain
    .split("->")
    .filter(strip)
    .map((step) => {
      const [open, close] = [step.indexOf("("), step.indexOf(")", step.indexOf("("))]
      const args = open < 0 || close < 0 ? [] : step.slice(open + 1, close).split(",")
      return { name: strip(open < 0 ? step : step.slice(0, open)), args: args.map(strip) }
    })

export const leavesOf = (tree: Tree): Array<Leaf> => (Array.isArray(tree) ? tree.flatMap(leavesOf) : [tree])

export const mapLeaves = (tree: Tree, change: (leaf: Leaf) => Tree): Tree =>
  Array.isArray(tree) ? tree.map((branch) => mapLeaves(branch, change)) : change(tree)

const onEach =
  (change: (value: unknown, ...args: ReadonlyArray<string>) => Tree): ChainFunction =>
  (tree, args) =>
    Effect.try({
      try: () => mapLeaves(tree, ({ value }) => change(value, ...args)),
      catch: (error) => new Threw({ message: describe(error) }),
    })

function listIn(value: unknown): Array<unknown> {
  if (Array.isArray(value)) return value
  throw new Error("the value is not a list")
}

/** Takes away a code fence, but no prose. */
function unfenced(text: string): string {
  const whole = strip(text)
  let [start, end] = [0, whole.length]
  while (whole[start] === "`") start++
  while (end > start && whole[end - 1] === "`") end--
  return strip(strip(whole.slice(start, end)).replace(/^json/, ""))
}

export const functions: Readonly<Record<string, ChainFunction>> = {
  json: onEach((value) => {
    if (typeof value !== "string") throw new Error("the value is not text")
    return { value: loads(unfenced(value)) }
  }),
  get: onEach((value, key = "") => {
    if (!Predicate.isObject(value)) throw new Error("the value is not an object")
    return { value: Object.hasOwn(value, key) ? value[key] : null }
  }),
  len: onEach((value) => ({ value: BigInt(listIn(value).length) })),
  foreach: onEach((value) => listIn(value).map((item) => ({ value: item }))),
  raw: onEach((value) => ({ value, isRaw: true })),
  list: onEach((value) => ({ value: [value] })),
}
