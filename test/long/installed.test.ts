import { expect, it } from "vitest"
import { start, summaryOf } from "../support/cli.ts"
import { installFrom, outside, sources } from "../support/installed.ts"
import { needs } from "../support/machine.ts"

it.for(Object.keys(sources))("runs `tiltyard train --steps 1` when installed from %s", async (source, test) => {
  if (source === "a git URL") needs(test, "git")
  const { project, command } = installFrom(source)
  const { done } = start([command, "train", "--steps", "1", "--json"], { cwd: project, env: outside })
  expect(await summaryOf(done)).toMatchObject({ steps: 1, updates: 1 })
})
