/** A command loads only what it needs. */
import { expect, it } from "vitest"
import { runtimes, start } from "../support/cli.ts"
import { folderWith, root } from "../support/machine.ts"

const LIST_MODULES = `
import { registerHooks } from "node:module"
registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) })`

it.for([
  [["--help"], /^(tasks|providers|node_modules\/(undici|yaml))\//],
  [["export", "."], /^(tasks\/.*\/|providers\/(?!host\/folders\.ts$)|core\/rollout\/)/],
])("%j loads no tool, engine or sandbox", async ([words, unneeded]) => {
  const [node, entry] = runtimes.node
  const cwd = folderWith({ "hook.mjs": LIST_MODULES, "run.json": '{"formatVersion": 1}' })
  const { code, stderr } = await start([node, "--import", "./hook.mjs", entry, ...words], { cwd }).done
  const loaded = stderr.split("\n").map((url) => url.replace(`file://${root}/`, ""))
  expect([code, loaded.includes("runtimes/cli/main.ts")]).toEqual([0, true])
  expect(loaded.filter((path) => unneeded.test(path))).toEqual([])
})
