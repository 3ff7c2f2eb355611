/** Episodes share their task's spec, so what a user's code is given of it is a copy, which it may change. */
import * as Predicate from "effect/Predicate"

/** Of lists and plain objects, at any depth. `structuredClone` would refuse a function among them. */
export function ownCopy<A>(value: A): A {
  if (Array.isArray(value)) return value.map(ownCopy) as A
  if (!Predicate.isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return value
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, ownCopy(item)])) as A
}
