/** A policy's image token ends its episode. Another trainer would look for that token's image, and fail its whole step. */
import type { Episode } from "../episode.ts"
import type { Format } from "../formats/format.ts"
import type { Sequence } from "../ledger.ts"

export function withoutStrayToken(episode: Episode, format: Format | undefined): Episode {
  function trim(sequence: Sequence): Sequence {
    const { responseIds, mask, logprobs, versions } = sequence
    if (!format?.vision?.reserved.includes(responseIds.at(-1) ?? -1) || mask.at(-1) !== 1) return sequence
    return {
      ...sequence,
      responseIds: responseIds.subarray(0, -1),
      mask: mask.subarray(0, -1),
      logprobs: logprobs.subarray(0, -1),
      versions: versions.subarray(0, -1),
    }
  }
  return { ...episode, sequences: episode.sequences.map(trim) }
}
