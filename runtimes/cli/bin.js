#!/usr/bin/env node
/** The installed command. It starts on whatever Node the system has, and fetches a newer one if that is too old. */
import { execFileSync, spawn } from "node:child_process"
import { constants } from "node:os"
import { fileURLToPath } from "node:url"

const [major = 0, minor = 0] = process.versions.node.split(".").map(Number)

if (major > 22 || (major === 22 && minor >= 19)) {
  // There is a channel only under the older Node below. If that is killed, this must not run on.
  process.once("disconnect", () => process.kill(process.pid, "SIGTERM")).channel?.unref()
  await import(new URL("../../dist/runtimes/cli/tiltyard.js", import.meta.url).href)
} else {
  console.error(`Tiltyard needs Node 22.19 or later, and this is ${process.version}. Using Node 24 through npx.`)
  const args = [fileURLToPath(import.meta.url), ...process.argv.slice(2)]
  const child = spawn(newerNode(), args, { stdio: ["inherit", "inherit", "inherit", "ipc"] })
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM"])) process.on(signal, () => child.kill(signal))
  child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code))
}

/** @returns {string} */
function newerNode() {
  const find = ["--yes", "--prefer-offline", "--package=node@24", "--", "node", "--print", "process.execPath"]
  try {
    return execFileSync("npx", find, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }).trim()
  } catch {
    console.error("That failed. Install a newer Node from https://nodejs.org, and try again.")
    process.exit(1)
  }
}
