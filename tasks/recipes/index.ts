/** Recipes are run by name. Each is a folder with a task file, a sample of rows, and settings for a full-size run. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { packageRoot } from "../../providers/host/package-root.ts"
import { verlRows } from "../importers/verl/rows.ts"
import type { RowFormat } from "../rows/row-format.ts"
import { appsRows } from "./apps/rows.ts"
import { browserRows } from "./browser/rows.ts"
import { codeRows } from "./code/rows.ts"
import { mathRows } from "./math/rows.ts"
import { researchRows } from "./research/rows.ts"
import { searchRows } from "./search/rows.ts"
import { sqlRows } from "./sql/rows.ts"
import { sweRows } from "./swe/rows.ts"
import { visionRows } from "./vision/rows.ts"

/** Each domain's recipe, with how it reads its public datasets. */
const domains: Readonly<Record<string, RowFormat>> = {
  math: mathRows,
  code: codeRows,
  search: searchRows,
  sql: sqlRows,
  apps: appsRows,
  research: researchRows,
  browser: browserRows,
  swe: sweRows,
  vision: visionRows,
}

export const recipeNames = ["quickstart", ...Object.keys(domains)]

export const rowFormats: typeof domains = { ...domains, verl: verlRows() }

interface Recipe {
  readonly task: string
  /** Later ones win. */
  readonly settings: ReadonlyArray<string>
  /** The file of its settings that `--config gpu` or the like names, if it has one. */
  named(config: string): string | undefined
}

export function findRecipe(name: unknown): Recipe | undefined {
  if (typeof name !== "string" || !recipeNames.includes(name)) return undefined
  const isDomain = Object.hasOwn(domains, name)
  const recipes = join(packageRoot, "tasks", "recipes")
  const own = (file: string) => [join(recipes, name, `${file}.yaml`)].filter((path) => existsSync(path))
  return {
    task: join(recipes, name, "task.yaml"),
    settings: [...(isDomain ? [join(recipes, "settings.yaml")] : []), ...own("settings")],
    named: (config) => (/^\w+$/.test(config) && !existsSync(config) ? own(config)[0] : undefined),
  }
}
