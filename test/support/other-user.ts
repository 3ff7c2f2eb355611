/** Runs test files again, as a user who is not root and has no cgroups. */
import { chownSync } from "node:fs"
import { join, relative } from "node:path"
import { expect } from "vitest"
import { start } from "./cli.ts"
import { folderWith, needs, root } from "./machine.ts"

const NOBODY = 65_534

/** The checkout may lie where only root can look, so it is mounted elsewhere, for this run alone. */
const AS_NOBODY = `mount --bind "$1" "$2" && cd "$2" && shift 2 && exec setpriv --reuid ${NOBODY} --regid ${NOBODY} --clear-groups "$@"`

/** Runs the tests in `files` whose names match. */
export async function passesAsNobody(test, files, names = /./) {
  needs(test, "root", "bubblewrap", "docker", "apptainer")
  const [checkout, home] = [folderWith(), folderWith()]
  chownSync(home, NOBODY, NOBODY)
  const node = join(checkout, relative(root, process.execPath))
  const vitest = [
    node,
    "node_modules/vitest/vitest.mjs",
    "run",
    "--project=quick",
    "--configLoader=native",
    "--no-cache",
    `--testNamePattern=${names.source}`,
    // In place of the one that fails a run for the tests that were left out. A test that lacks a program still fails.
    "--reporter=verbose",
  ]
  const env = {
    HOME: home,
    TILTYARD_CACHE: home,
    PATH: `${checkout}/node_modules/.bin:${process.env.PATH}`,
    NODE_COMPILE_CACHE: join(home, "node"),
    CI: "true",
    NO_COLOR: "1",
  }
  const words = ["unshare", "-m", "sh", "-c", AS_NOBODY, "sh", root, checkout, ...vitest, ...files]
  const { code, stdout, stderr } = await start(words, { env }).done
  expect(code, stdout + stderr).toBe(0)
  for (const name of names.source.split("|")) expect(stdout).toMatch(new RegExp(`✓ .*${name}`))
}
