/** Plays a task in real sandboxes. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Sandboxes } from "../../core/environment/sandbox.ts"
import { openSandboxes } from "../../runtimes/sandboxes.ts"
import { onPlatform } from "./machine.ts"
import { call, playFile, scripted } from "./scripted.ts"

export const CONTAINERS = ["docker", "apptainer"]
export const CONFINING = ["bubblewrap", ...CONTAINERS]
export const KINDS = ["process", ...CONFINING]

export const shellServerFile = join(import.meta.dirname, "shell-server.mjs")

export const withShell = { mcpServers: { shell: { command: "node", args: [shellServerFile] } } }

export const sh = (line) => call("sh", { line })

export const imageFor = (kind) => (CONTAINERS.includes(kind) ? process.env.TEST_IMAGE : undefined)

export const sandboxFlags = (kind) => ["--sandbox", kind, ...(imageFor(kind) ? ["--image", imageFor(kind)] : [])]

export function inSandboxes(kind, work, settings = {}, around = (work) => work) {
  const sandboxes = openSandboxes({ sandbox: kind, image: imageFor(kind), imageCache: 2 ** 40, ...settings })
  return onPlatform(around(Effect.provideServiceEffect(work, Sandboxes, sandboxes)))
}

export const playIn = (kind, file, script, options = {}) =>
  inSandboxes(kind, playFile({ ...withShell, ...file }, scripted(script), options), options.settings)
