/** The one judge of where a turn stops: after the token that completes its first stop string, whatever the engine did. */
import type { Generation } from "../engine.ts"

/** Where the stop string ends that is complete first. */
export function endOfStop(text: string, stops: ReadonlyArray<string>): number | undefined {
  const ends = stops.flatMap((stop) => (text.includes(stop) ? [text.indexOf(stop) + stop.length] : []))
  return ends.length > 0 ? Math.min(...ends) : undefined
}

/** How many of the ids it takes to spell a stop string. A token may hold part of a character, so none is read alone. */
export function idsToStop(
  ids: Int32Array,
  stops: ReadonlyArray<string>,
  decode: (ids: Int32Array) => string,
): number | undefined {
  const spells = (count: number) => endOfStop(decode(ids.subarray(0, count)), stops) !== undefined
  if (stops.length === 0 || !spells(ids.length)) return undefined
  let [tooFew, enough] = [0, ids.length]
  // Most engines stop on the very token, so that is tried first.
  for (let count = enough - 1; count > tooFew; count = (tooFew + enough) >> 1) {
    if (spells(count)) enough = count
    else tooFew = count
  }
  return enough
}

export const firstOf = ({ ids, logprobs, version, versions }: Generation, count: number): Generation => ({
  ids: ids.subarray(0, count),
  logprobs: logprobs?.subarray(0, count) ?? null,
  version,
  ...(versions && { versions: versions.subarray(0, count) }),
})
