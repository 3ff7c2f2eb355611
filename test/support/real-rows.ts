/** Plays real rows through a recipe, with each row's own answer and with the next row's. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect } from "vitest"
import { jsonLines } from "./cli.ts"
import { sharedData } from "./machine.ts"
import { playPolicies } from "./recipes.ts"

export const rowsOf = (file) => jsonLines(readFileSync(join(sharedData, file), "utf8"))

/** Gives, for each policy, the lines of the file that scored 1. */
export async function linesThatPass(recipe, file, policies, options = {}) {
  const played = await playPolicies(recipe, policies, { dataset: join(sharedData, file), ...options })
  expect(played.flat().filter(({ fault, toolErrors }) => fault || toolErrors)).toEqual([])
  return played.map((episodes) => episodes.filter(({ reward }) => reward === 1).map(({ task }) => lineOf(task)))
}

const lineOf = (id) => Number(id.split("/")[1]) + 1

export const nextOf = (task, all) => all[lineOf(task.id) % all.length]

export const upTo = (count) => Array.from({ length: count }, (_, at) => at + 1)
