/** Runs a command as a user would, in a process group of its own. */
import { spawn } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, onTestFinished, vi } from "vitest"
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
    env: { ...process.env, DENO_NO_UPDATE_CHECK: "1", ...env },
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

/** The address that a server says under `--json`, once it listens. */
export async function addressOf({ output }, timeout = 50_000) {
  await expect.poll(() => output.stdout || output.stderr, { timeout }).toMatch(/"url"/)
  return JSON.parse(output.stdout).url
}

export const jsonLines = (text) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line))

export const readLog = (run, log) => jsonLines(readFileSync(join(run, `${log}.jsonl`), "utf8"))

/** A moment for `killedOften`: when the command has said this. */
export const onceSaid = (pattern, timeout) => (output) =>
  vi.waitFor(() => void expect(output.stderr).toMatch(pattern), { timeout, interval: 10 })

/** Gives the same command again after each `kill -9`, as a requeued job would. `moments` each wait for when to kill. */
export async function killedOften(args, moments, options) {
  const begin = () => start([...runtimes.node, ...args, "--resume", "--json"], options)
  for (const moment of moments) {
    const { pid, output, done } = begin()
    const early = await Promise.race([done, moment(output)])
    if (early) throw new Error(`It ended before it could be killed:\n${early.stderr}`)
    process.kill(pid, "SIGKILL")
    await done
  }
  return summaryOf(begin().done)
}
