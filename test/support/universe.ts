/** Files as MCP-Universe writes them, on the MCP project's own servers. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { onTestFinished, vi } from "vitest"
import { Progress } from "../../core/progress.ts"
import { prepareJob } from "../../runtimes/input/prepare-job.ts"
import { folderWith, onPlatform, root } from "./machine.ts"

export const stdio = (name, ...args) => ({
  command: process.execPath,
  args: [join(root, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
})

const LIST = {
  memory: { stdio: stdio("memory"), env: { MEMORY_FILE_PATH: "{{workdir}}/graph.jsonl" } },
  files: { stdio: stdio("filesystem", "{{workdir}}") },
  search: { stdio: { command: "search" }, env: { SERP_API_KEY: "{{YARD_SEARCH_KEY}}" } },
}

/** Gives the path of each by its name. What is not text is written as JSON. */
export function filesWith(files) {
  const written = Object.entries({ "server_list.json": LIST, ...files }).map(([path, value]) => [
    path,
    typeof value === "string" ? value : JSON.stringify(value, null, "\t"),
  ])
  const folder = folderWith(Object.fromEntries(written))
  return (path = "") => join(folder, path)
}

export function withVariables(variables) {
  onTestFinished(() => vi.unstubAllEnvs())
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value)
}

/** The job with its tasks' `specs` and what it `said`, or else the `problem` with it. */
export function load(tasks, { config, command = "eval", ...value } = {}) {
  const said = []
  return onPlatform(
    prepareJob(tasks, { own: { value, locate: () => "test" }, config, command }).pipe(
      Effect.map((job) => ({ ...job, said, specs: [...job.taskSet.tasks].map((task) => task.spec()) })),
      Effect.catchTag("BadInput", ({ message }) => Effect.succeed({ problem: message })),
      Effect.provideService(Progress, (event) => void (event.type === "notice" && said.push(event.message))),
    ),
  )
}
