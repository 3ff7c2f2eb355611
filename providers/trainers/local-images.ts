/** A batch's images go to the worker one by one, before its rows: together they could pass the longest string. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { Sequence } from "../../core/episode/ledger.ts"
import { mediaForWorker } from "../engines/local.ts"
import type { Worker } from "../engines/local-worker.ts"

/** Gives `toRow` with `media` added, where each image's number stands for its URL. The worker keeps them for one update. */
export function withImages<Row extends Sequence>(
  worker: Worker,
  rows: ReadonlyArray<Row>,
  toRow: (row: Row) => object,
) {
  const urls = [...new Set(rows.flatMap(({ media }) => media.map(({ url }) => url)))]
  const send = (row: Row) => ({
    ...toRow(row),
    media: row.media.map((each) => ({ ...mediaForWorker(each), url: urls.indexOf(each.url) })),
  })
  return Effect.as(
    Effect.forEach(urls, (url, number) => worker.request("image", { number, url }, z.unknown())),
    send,
  )
}
