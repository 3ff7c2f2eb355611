/** Joins a run's settings: the caller's own win over a config file's, and those over a recipe's or a resumed run's. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { BadInput } from "../../core/errors.ts"
import { explain, type Locate, parseOptions, problemsOf } from "../../core/problems.ts"
import { Settings } from "../../core/run/settings.ts"
import { readDocument } from "../../tasks/document.ts"
import { fromRolloutConfig, isRolloutConfig } from "../../tasks/importers/mcp-universe/rollout.ts"

export interface SettingsSource {
  readonly value: unknown
  readonly locate: Locate
}

function parseSettings({ value, locate }: SettingsSource): Effect.Effect<Settings, BadInput> {
  const parsed = Settings.safeParse(value ?? {}, parseOptions)
  if (parsed.success) return Effect.succeed(parsed.data)
  return new BadInput({ message: explain(problemsOf(parsed.error.issues), locate) })
}

const readFile = Effect.fnUntraced(function* (file: string, mayTrain: boolean) {
  const source: SettingsSource = yield* readDocument(file)
  return isRolloutConfig(source.value) ? yield* fromRolloutConfig(file, source.value, source.locate, mayTrain) : source
})

export const readSettings = (files: ReadonlyArray<string>, mayTrain = true) =>
  Effect.forEach(files, (file) => readFile(file, mayTrain))

/** Later ones win. */
export const resolveSettings = Effect.fnUntraced(function* (sources: ReadonlyArray<SettingsSource>) {
  // Each is checked alone, so that an error names the place that it came from.
  yield* Effect.forEach(sources, parseSettings)
  return yield* parseSettings({ value: sources.map(({ value }) => value).reduce(merge, {}), locate: () => "settings" })
})

function merge(under: unknown, over: unknown): unknown {
  if (!Predicate.isObject(under) || !Predicate.isObject(over)) return over ?? under
  return {
    ...under,
    ...Object.fromEntries(Object.entries(over).map(([key, value]) => [key, merge(under[key], value)])),
  }
}

function namesOf(value: unknown): Array<string> {
  return Object.entries(Predicate.isObject(value) ? value : {}).flatMap(([name, inner]) => {
    const under = namesOf(inner).map((each) => `${name}.${each}`)
    return inner === undefined || (Predicate.isObject(inner) && under.length === 0) ? [] : [name, ...under]
  })
}

export const namesIn = (sources: ReadonlyArray<SettingsSource>) => sources.flatMap(({ value }) => namesOf(value))
