/** With tiny random models. test/long/recipes.test.ts takes the same steps with real ones. */
import { readdirSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "vitest"
import { planTraining } from "../../../core/training/plan.ts"
import { readSettings, resolveSettings } from "../../../runtimes/input/settings.ts"
import { loadTasks } from "../../../tasks/load.ts"
import { findRecipe } from "../../../tasks/recipes/index.ts"
import { onPlatform } from "../../support/machine.ts"
import { expectToLearnOnEach, RECIPES } from "../../support/recipe-step.ts"
import { tinyModels } from "../../support/tiny-models.ts"

describe("a tiny model", () => expectToLearnOnEach(tinyModels()))

it.for(RECIPES)("%s has settings for a GPU that `train` takes, and no training setting of its own", async (name) => {
  const { task, settings } = findRecipe(name)
  const named = readdirSync(dirname(task)).filter((file) => /^(?!task|settings).*\.yaml$/.test(file))
  expect(named).toContain("gpu.yaml")
  for (const file of named) {
    const sources = await onPlatform(readSettings([...settings, join(dirname(task), file)]))
    const resolved = await onPlatform(resolveSettings(sources))
    const plan = await onPlatform(
      planTraining({ name, tasks: [{ split: "train", spec: () => ({ solution: [] }) }] }, resolved),
    )
    expect(plan.episodes).toBeGreaterThan(1000)
  }
  const [, own] = await onPlatform(readSettings(settings))
  expect(Object.keys(own?.value ?? {})).toEqual(name === "vision" ? ["model"] : [])
})

it("suggests the nearest recipe for a misspelt one", async () => {
  await expect(onPlatform(loadTasks("maths"))).rejects.toThrow(/no such recipe.* Did you mean "math"\?/)
})
