/** Installs the npm packages if this checkout lacks them. It runs before `npm start` and `npm test`, on any Node. */
import { spawnSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"

/**
 * @param {string} file
 * @returns {Record<string, { version?: string, optional?: boolean }>}
 */
const packagesIn = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).packages : {})

const installed = packagesIn("node_modules/.package-lock.json")
const isMissing = Object.entries(packagesIn("package-lock.json")).some(
  ([path, { version, optional }]) => path !== "" && !optional && installed[path]?.version !== version,
)

if (isMissing) {
  console.error("Installing npm packages, once. They include Node 24, Bun and Deno.")
  // Standard output is kept for results.
  const { status } = spawnSync("npm", ["ci", "--include=dev", "--loglevel=error"], { stdio: ["ignore", 2, 2] })
  process.exit(status ?? 1)
}
