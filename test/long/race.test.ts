/** Each peer, as it is pinned, still plays the race's task. */
import { afterAll, expect, it } from "vitest"
import { peer } from "../../bench/race/entrants.ts"
import { runHeat, startEngine } from "../../bench/race/heat.ts"

const engine = await startEngine()
afterAll(() => engine[Symbol.dispose]())

it.each([
  ["run_verifiers.py", "verifiers"],
  ["run_inspect.py", "inspect"],
  ["run_mcpuniverse.py", "mcpuniverse-rollout"],
])("%s plays every turn, with a server for each episode", async (script, requirements) => {
  const heat = await runHeat(engine, await peer(script, requirements), { episodes: 4, concurrency: 2, stdio: true })
  expect(heat).toMatchObject({ turns: 20, servers: 4 })
})
