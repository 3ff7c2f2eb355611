/** An index is built once, when the first episode needs it, and serves them all. */
import * as Effect from "effect/Effect"
import { describe, environmentFault } from "../../../core/errors.ts"
import { waitingFor } from "../../../core/progress.ts"
import type { Commons } from "../../../core/tools/commons.ts"
import { buildIndex } from "./bm25.ts"
import type { readCorpus } from "./corpus.ts"

/** Pyserini's parameters, which Search-R1's sparse retriever uses. */
export const USUAL_RANKING = { k1: 0.9, b: 0.4 }

export function sharedIndex(commons: Commons["Service"], tool: string, path: string, read: typeof readCorpus) {
  const build = Effect.tryPromise({
    try: (signal) => buildIndex(path, signal, read),
    catch: (error) => environmentFault(describe(error)),
  })
  return commons.shared(`${tool} ${path}`, build.pipe(waitingFor(`the index of ${path}`)))
}
