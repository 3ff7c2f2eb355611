/** Recipes are run by name. Each is a folder with a task file, its rows, and the settings that suit it. */
import { join } from "node:path"
import { packageRoot } from "../../providers/host/package-root.ts"

const RECIPES: ReadonlyArray<string> = ["quickstart"]

export function findRecipe(name: unknown): { readonly task: string; readonly settings: string } | undefined {
  if (typeof name !== "string" || !RECIPES.includes(name)) return undefined
  const folder = join(packageRoot, "tasks", "recipes", name)
  return { task: join(folder, "task.yaml"), settings: join(folder, "settings.yaml") }
}
