/** A checkpoint is a folder that gets its name only once it is whole. */
import { existsSync, readdirSync } from "node:fs"
import { mkdir, readdir, rename, rm } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { BadInput } from "../../core/errors.ts"
import type { Checkpoint } from "../../core/run/record.ts"
import { readDocument } from "../../tasks/document.ts"
import { flush, moveIntoPlace, writeJson } from "./files.ts"

const FORMAT_VERSION = 1
const STATE = "state.json"

const State = z.object({
  formatVersion: z.literal(FORMAT_VERSION),
  step: z.int(),
  position: z.int(),
  seed: z.int(),
  seconds: z.number(),
})

const home = (run: string) => join(run, "checkpoints")

/** Newest first. */
const wholeOnes = (run: string): Array<string> =>
  (existsSync(home(run)) ? readdirSync(home(run)) : [])
    .flatMap((name) => /^step-(\d+)$/.exec(name)?.[1] ?? [])
    .sort((a, b) => Number(b) - Number(a))
    .map((step) => join(home(run), `step-${step}`))

export const latestCheckpoint = Effect.fnUntraced(function* (run: string) {
  const [folder] = wholeOnes(run)
  if (!folder) return undefined
  const state = State.safeParse((yield* readDocument(join(folder, STATE))).value)
  if (state.success) return { ...state.data, folder }
  return yield* new BadInput({ message: `${join(folder, STATE)} is damaged, or needs a newer Tiltyard.` })
})

/** Where checkpoints are made and unmade. Nothing in it is ever read. */
const workshop = (run: string) => join(home(run), "partial")

export const clearUnfinished = (run: string): Promise<void> => rm(workshop(run), { recursive: true, force: true })

/** Each try gets a folder of its own, since a trainer may still be writing to that of one that was given up. */
export async function beginCheckpoint(run: string): Promise<string> {
  const folder = join(workshop(run), crypto.randomUUID())
  await mkdir(folder, { recursive: true })
  return folder
}

export async function finishCheckpoint(run: string, folder: string, checkpoint: Checkpoint, keep: number) {
  const name = join(home(run), `step-${checkpoint.step}`)
  for (const file of await readdir(folder)) await flush(join(folder, file))
  await writeJson(join(folder, STATE), { formatVersion: FORMAT_VERSION, ...checkpoint })
  if (!existsSync(name)) await moveIntoPlace(folder, name)
  // Moved first, so that none is ever half deleted under its name.
  for (const old of wholeOnes(run).slice(keep)) await rename(old, join(workshop(run), crypto.randomUUID()))
}
