/** Launches for tests of veRL, and its Python. */

import { execFile } from "node:child_process"
import { mkdirSync, writeFileSync } from "node:fs"
import { delimiter, join, resolve } from "node:path"
import { promisify } from "node:util"
import * as Effect from "effect/Effect"
import { Settings } from "../../../../core/run/settings.ts"
import { pythonPackage } from "../../../../providers/host/python.ts"
import { verl } from "../../../../providers/trainers/verl.ts"
import { root } from "../../../support/machine.ts"
import { pythonWith } from "../../../support/overlay.ts"
import { SELDOM_COLLECTING, SMOL } from "../../../support/python.ts"

export const planned = (settings, launching) =>
  verl({
    ...{ settings: Settings.parse(settings), given: new Set(Object.keys(settings)), model: SMOL },
    ...{ heldOut: [], folder: "/run/trainer", resumes: false, overrides: [], ...launching },
  })

/** Also writes its files. */
export function launch(settings, launching) {
  const made = Effect.runSync(planned(settings, launching))
  mkdirSync(launching.folder, { recursive: true })
  for (const [name, text] of Object.entries(made.files)) writeFileSync(join(launching.folder, name), text)
  return made
}

/** Gives what one of this folder's scripts prints last. */
export async function askVerl(script, given, scratch, variables = {}) {
  const env = {
    ...process.env,
    PYTHONPATH: [SELDOM_COLLECTING, pythonPackage, import.meta.dirname, join(root, "test/providers/python")].join(
      delimiter,
    ),
    HF_DATASETS_CACHE: join(scratch, "datasets"),
    // Or loading a file would be reported to the hub.
    HF_UPDATE_DOWNLOAD_COUNTS: "0",
    // Seven processes import veRL, and the first compiles it.
    PYTHONDONTWRITEBYTECODE: undefined,
    RAY_AUTH_MODE: "token",
    RAY_AUTH_TOKEN: crypto.randomUUID(),
    RAY_worker_niceness: "0",
    RAY_agent_register_timeout_ms: "300000",
    RAY_worker_register_timeout_seconds: "300",
    RAY_USAGE_STATS_ENABLED: "0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0",
    ...variables,
  }
  const python = await pythonWith("verl")
  const options = { env, cwd: scratch, maxBuffer: 2 ** 28, timeout: 1_150_000 }
  const running = promisify(execFile)(python, [resolve(import.meta.dirname, script)], options)
  running.child.stdin.end(JSON.stringify(given))
  return JSON.parse((await running).stdout.split("\n").findLast((line) => line.startsWith('{"')))
}
