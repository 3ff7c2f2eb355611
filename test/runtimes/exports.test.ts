/** The package's entry points are released. A name that is added here is one that must be kept. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { root } from "../support/machine.ts"

const COMMANDS = "check compare evaluate exportRun regrade rollout train"

const RELEASED = {
  ".": {
    values: `${COMMANDS} BadInput RunFailed Unavailable`,
    types: `CheckReport Comparison EvalSummary EvaluatorContext ExportedEpisode Message Options ProgressEvent
      RegradeSummary Row RowFormat TaskContext TaskFile ToolFile TrainSummary`,
  },
  "./effect": { values: `${COMMANDS} Progress`, types: "Options" },
  "./core": {
    values: `BadInput Engine Fault Pool Progress RunFailed chooseFormat exportEpisode hermes makeTasks requestsFor
      rollout`,
    types: "ChatEngine Episode Request Sampling Task TokenEngine",
  },
}

const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))

const sorted = (names) => names.split(/\s+/).sort()

/** Types are gone once a module is loaded, so they are read from its text. */
function typesIn(source) {
  const declared = [...source.matchAll(/^export (?:type|interface) (\w+)/gm)].map(([, name]) => name)
  const listed = [...source.matchAll(/^export (type )?\{([^}]*)\}/gm)].flatMap(([, allAreTypes, list]) =>
    list.split(",").flatMap((item) => (allAreTypes || /\btype /.test(item) ? (item.match(/\w+(?=\s*$)/) ?? []) : [])),
  )
  return [...declared, ...listed].sort()
}

it("has no other entry point", () => {
  expect(Object.keys(exports)).toEqual(Object.keys(RELEASED))
})

it.for(Object.entries(RELEASED))("%s exports the released names, and no other", async ([entry, { values, types }]) => {
  const file = join(root, exports[entry].default.replace("dist/", "").replace(/js$/, "ts"))
  const source = readFileSync(file, "utf8")
  expect(Object.keys(await import(file)).sort()).toEqual(sorted(values))
  expect(typesIn(source)).toEqual(sorted(types))
  expect(source).not.toMatch(/^export (type )?\*/m)
})
