/** The providers' tests again, as a user who is not root and has no cgroups. */
import { chownSync } from "node:fs"
import { join, relative } from "node:path"
import { expect, it } from "vitest"
import { start } from "../../support/cli.ts"
import { folderWith, needs, root } from "../../support/machine.ts"

const NOBODY = 65_534

/** The checkout and Apptainer may lie where only root can look, so they are mounted elsewhere, for this run alone. */
const AS_NOBODY = `mount --bind "$1" "$2" && cd "$2" && shift 2 && exec setpriv --reuid ${NOBODY} --regid ${NOBODY} --clear-groups "$@"`

it("passes the suite, the confinement and the limits as nobody", { timeout: 1_200_000 }, async (test) => {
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
  ]
  const files = ["suite", "confinement", "limits"].map((name) => `sandboxes/${name}.test`)
  const env = {
    HOME: home,
    TILTYARD_CACHE: home,
    PATH: `${checkout}/node_modules/.bin:${process.env.PATH}`,
    CI: "true",
  }
  const { code, stdout, stderr } = await start(
    ["unshare", "-m", "sh", "-c", AS_NOBODY, "sh", root, checkout, ...vitest, ...files],
    { env },
  ).done
  expect(code, stdout + stderr).toBe(0)
})
