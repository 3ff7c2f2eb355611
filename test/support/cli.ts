/** Runs a command as a user would, in a process group of its own. */
import { spawn } from "node:child_process"
import { join } from "node:path"
import { onTestFinished } from "vitest"
import { root } from "./machine.ts"

const entry = join(root, "runtimes/cli/tiltyard.ts")

export const runtimes = {
  node: [process.execPath, entry],
  bun: [join(root, "node_modules/.bin/bun"), entry],
  deno: [join(root, "node_modules/.bin/deno"), "run", "--allow-all", "--no-lock", entry],
}

export function start([program, ...args], { cwd = root, env = {} } = {}) {
  const child = spawn(program, args, {
    cwd,
    env: { ...process.env, ...env },
    detached: true,
    stdio: ["ignore", "pipe", "pipe"],
  })
  onTestFinished(() => void child.kill("SIGKILL"))
  const output = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text
    })
  }
  const done = new Promise((resolve) => child.on("close", (code) => resolve({ code, ...output })))
  return { pid: child.pid, output, done }
}

export const tiltyard = (args, options = {}) => start([...runtimes[options.runtime ?? "node"], ...args], options).done

/** The summary of a command that must succeed. */
export async function summaryOf(finished) {
  const { code, stdout, stderr } = await finished
  if (code !== 0) throw new Error(`exit code ${code}:\n${stderr}`)
  return JSON.parse(stdout)
}

export const jsonLines = (text) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line))
