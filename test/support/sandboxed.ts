/** Plays a task in real sandboxes. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Sandboxes } from "../../core/environment/sandbox.ts"
import { openSandboxes } from "../../runtimes/providers.ts"
import { onPlatform } from "./machine.ts"
import { call, playFile, scripted } from "./scripted.ts"

export const shellServerFile = join(import.meta.dirname, "shell-server.mjs")

export const withShell = { mcpServers: { shell: { command: "node", args: [shellServerFile] } } }

export const sh = (line) => call("sh", { line })

export const inSandboxes = (kind, work) => onPlatform(Effect.provideServiceEffect(work, Sandboxes, openSandboxes(kind)))

export const playIn = (kind, file, script, options = {}) =>
  inSandboxes(kind, playFile({ ...withShell, ...file }, scripted(script), options))
