import { existsSync } from "node:fs"
import { dirname, join } from "node:path"
import { fileURLToPath } from "node:url"

const twoUp = fileURLToPath(new URL("../..", import.meta.url))

/** Where the Python package and the recipes lie, whether this file runs from source or from `dist/`. */
export const packageRoot: string = existsSync(join(twoUp, "package.json")) ? twoUp : dirname(twoUp)
