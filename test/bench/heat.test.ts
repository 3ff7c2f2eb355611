/** A heat of the race counts only if the entrant did the work. No test here is timed. */
import { afterAll, expect, it, vi } from "vitest"
import { bareLoop, RUNTIMES, tiltyardOn } from "../../bench/race/entrants.ts"
import { runHeat, startEngine } from "../../bench/race/heat.ts"

vi.setConfig({ testTimeout: 120_000 })

const engine = await startEngine()
afterAll(() => engine[Symbol.dispose]())

it.each(Object.keys(RUNTIMES))(
  "has more requests at the engine on %s than Bun's own client would send",
  async (runtime) => {
    const heat = await runHeat(engine, tiltyardOn(runtime), { episodes: 300, concurrency: 300, gather: 300, turns: 3 })
    expect(heat).toMatchObject({ mostAtOnce: 300, turns: 900 })
  },
)

it("counts a server for each episode", async () => {
  expect(await runHeat(engine, bareLoop, { episodes: 3, concurrency: 2, stdio: true })).toMatchObject({ servers: 3 })
})

it("refuses an entrant that only says that it has played", async () => {
  const boast = 'echo warm; read go; echo go; echo \'done {"episodes": 3, "rewards": 3}\'; read end'
  const heat = runHeat(engine, () => ["sh", "-c", boast], { episodes: 3, concurrency: 2 })
  await expect(heat).rejects.toThrow(/did other work than was set/)
})
