/** The package as a user gets it, in a project outside the checkout. */
import { execFileSync } from "node:child_process"
import { delimiter, join } from "node:path"
import { pathToFileURL } from "node:url"
import { folderWith, root } from "./machine.ts"

/** Without the checkout's own Node, Bun and Deno, or the settings that `npm test` hands down. */
export const outside = {
  ...Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => /^npm_(?!config_(registry|cafile))/.test(name))
      .map((name) => [name, undefined]),
  ),
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.startsWith(root))
    .join(delimiter),
}

const npm = (cwd, ...args) =>
  execFileSync("npm", args, { cwd, env: { ...process.env, ...outside }, encoding: "utf8", stdio: "pipe" })

export const sources = {
  "npm pack": (project) => {
    const tarball = execFileSync("npm", ["pack", "--silent", "--pack-destination", project], { cwd: root })
    return join(project, String(tarball).trim().split("\n").at(-1))
  },
  "a git URL": () => `git+${pathToFileURL(root)}`,
}

export function installFrom(source, files = {}) {
  const project = folderWith({ "package.json": '{ "private": true, "type": "module" }', ...files })
  npm(project, "install", "--prefer-offline", "--no-audit", "--no-fund", sources[source](project))
  return { project, command: join(project, "node_modules/.bin/tiltyard") }
}
