import { readFileSync } from "node:fs"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { onTestFinished } from "vitest"
import { parse } from "yaml"
import { Progress } from "../../core/progress.ts"
import { Settings } from "../../core/run/settings.ts"
import { initJob } from "../../runtimes/init/job.ts"
import { folderWith, onPlatform, root } from "./machine.ts"

/** Runs `init` in a new folder with these files, which stays the current one until the test ends. */
export async function initIn(files, { sandbox, image, ...options }) {
  process.chdir(folderWith(files))
  onTestFinished(() => process.chdir(root))
  const events = []
  const job = initJob({ ...options, startIn: Settings.parse({ sandbox, image }) })
  const result = await onPlatform(Effect.provideService(job, Progress, (event) => events.push(event)))
  const text = readFileSync(result.file, "utf8")
  const said = events.map(({ message = "" }) => message).join("\n")
  return { result, file: resolve(result.file), text, task: parse(text), said }
}
