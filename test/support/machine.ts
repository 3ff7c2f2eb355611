/** What tests need from this machine. A test that lacks something is skipped by name, except in CI, where it fails. */
import { spawnSync } from "node:child_process"
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { onTestFinished, vi } from "vitest"
import { platform } from "../../runtimes/platform.ts"
import { canStartDocker } from "./daemon.ts"

export const root = resolve(import.meta.dirname, "../..")
export const sharedData = resolve(root, "../shared/data")
export const gsm8k = resolve(root, "../shared/data/gsm8k")
export const verltoolReplies = resolve(root, "../shared/data/verltool/python_code.json")

const works = (program, ...args) => spawnSync(program, args).status === 0

const present = {
  process: () => true,
  root: () => process.getuid() === 0,
  dockerd: canStartDocker,
  docker: () => process.env.TEST_DOCKER_PID,
  apptainerProgram: () => works("apptainer", "--version") && works("unshare", "-r", "true"),
  apptainer: () => process.env.TEST_IMAGE && present.apptainerProgram(),
  kubernetes: () => process.env.TEST_CLUSTER === "kubernetes",
  ray: () => process.env.TEST_CLUSTER === "ray",
  registry: () => present.docker() && works("docker-registry", "--version"),
  postgres: () => existsSync("/usr/lib/postgresql"),
  bubblewrap: () => works("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"),
  llama: () => works("llama-server", "--version"),
  git: () => works("git", "rev-parse", "HEAD"),
  gsm8k: () => existsSync(gsm8k),
  data: () => existsSync(sharedData),
  chromium: () => works("chromium", "--version"),
  jq: () => works("jq", "--version"),
  ffmpeg: () => works("ffmpeg", "-version"),
  webarena: () => process.env.MINI_WEBARENA,
  verltool: () => process.env.VERLTOOL_PYTHON,
  verltoolReplies: () => existsSync(verltoolReplies),
  slime: () => process.env.SLIME_PYTHON,
}

export function needs({ skip }, ...things) {
  const what = things.find((thing) => !present[thing]())
  if (!what) return
  if (process.env.CI) throw new Error(`${what} is missing, and CI skips nothing`)
  skip(`needs ${what}`)
}

/** A folder with these files, for the length of one test. A file that starts with `#!` is executable. */
export function folderWith(files = {}, parent = tmpdir()) {
  const folder = realpathSync(mkdtempSync(join(parent, "yard-test-")))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    writeFileSync(join(folder, path), contents, { mode: String(contents).startsWith("#!") ? 0o755 : 0o644 })
  }
  return folder
}

export const onPlatform = (work) => Effect.runPromise(Effect.provide(Effect.scoped(work), platform))

/** A Python program is a word of its command, so the list may pass the megabyte at which Node would cut it off. */
export const processes = () =>
  spawnSync("ps", ["ax", "-ww", "-o", "pid=,ppid=,stat=,command="], { encoding: "utf8", maxBuffer: 2 ** 28 })
    .stdout.split("\n")
    .map((line) => /^\s*(\d+)\s+(\d+)\s+(\S+)\s+(.*)/.exec(line))
    .filter((found) => found && !found[3].startsWith("Z"))
    .map(([, pid, parent, , command]) => ({ pid: Number(pid), parent: Number(parent), command }))

export function descendantsOf(pid, all = processes()) {
  return all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendantsOf(child.pid, all)])
}

/** Waits for a descendant of this process to run `command`, and ends it, so that what waits for that goes on. */
export async function cutShort(command) {
  const find = () => descendantsOf(process.pid).find((each) => each.command === command)
  process.kill((await vi.waitUntil(find, { timeout: 30_000 })).pid, "SIGKILL")
}

export const stillRunning = (some) => processes().filter(({ pid }) => some.some((each) => each.pid === pid))

/** What a run started, itself or through the tests' own Docker daemon. */
export function inSandboxesOf(pid) {
  const all = processes()
  const socket = dirname(process.env.DOCKER_HOST.replace("unix://", ""))
  const shims = all.filter(({ command }) => command.includes("containerd-shim") && command.includes(socket))
  return [pid, ...shims.map((shim) => shim.pid)].flatMap((parent) => descendantsOf(parent, all))
}

/** The process whose life is a confining sandbox's. */
export const FIRST_PROCESS = /^cat$|^\/bin\/sh -c trap '' INT; while read/
