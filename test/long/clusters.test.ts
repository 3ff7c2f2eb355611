/** The long tests in test/clusters/long, each kind beside a cluster of its own. */
import { expect, it } from "vitest"
import { start, summaryOf, tiltyard } from "../support/cli.ts"
import { needs } from "../support/machine.ts"

it.for(["kubernetes", "ray"])("%s", async (kind, test) => {
  needs(test, "root")
  // Nothing can be fetched from there.
  await summaryOf(tiltyard(["prepare", "--json"]))
  const within = [process.execPath, "test/support/clusters/within.ts", kind]
  // In place of the reporter that fails a run for the tests of the other kind.
  const { code, stdout, stderr } = await start([...within, "vitest", "run", "--project=long", "--reporter=verbose"])
    .done
  if (/is skipped: it needs/.test(stdout) && code === 0) test.skip(stdout.trim())
  await test.annotate(stdout)
  expect(code, stdout + stderr).toBe(0)
})
