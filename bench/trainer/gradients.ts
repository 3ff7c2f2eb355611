/** Compares the local trainer's gradients with TRL's on one batch. */
import type { ExportedEpisode } from "../../core/run/record.ts"
import type { Settings } from "../../core/run/settings.ts"
import type { Batch } from "../../core/training/batch.ts"
import { rowFor } from "../../providers/trainers/local.ts"
import { startBesideTrl } from "./trl.ts"

/** TRL adds 1e-4 to a group's deviation where Tiltyard adds 1e-6, which alone makes up to 3e-4 in a group of eight. */
export const TOLERANCE = 1e-3

export interface Update {
  readonly step: number
  /** The file of the weights that it began with. */
  readonly weights: string
  readonly batch: Batch
}

/** The relative error of each parameter's gradient, by its name. `episodes` are all of the step's. */
export async function gradientErrors(
  { step, weights, batch }: Update,
  episodes: ReadonlyArray<ExportedEpisode>,
  settings: Settings,
) {
  using program = await startBesideTrl("gradients.py")
  const grouped = episodes.toSorted((one, other) => one.group.localeCompare(other.group))
  return await program.ask<Record<string, number>>({
    settings,
    weights,
    rows: batch.rows.map(rowFor(step)),
    episodes: grouped.map(({ reward, sequences }) => ({ reward, ...sequences[0] })),
  })
}
