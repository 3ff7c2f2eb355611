/** The dashboard's routes in this process, with a cache that lasts for one test. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { onTestFinished, vi } from "vitest"
import { writeSimulatedRun } from "../../../bench/simulation/run.ts"
import { dashboardApp } from "../../../core/http/dashboard/app.ts"
import { Progress } from "../../../core/progress.ts"
import { openShelf } from "../../../runtimes/view/shelf.ts"
import { folderWith } from "../../support/machine.ts"

export function simulated(options = {}) {
  const run = join(folderWith(), "run")
  writeSimulatedRun(run, { episodes: 32, steps: 2, heldOut: 2, ...options })
  return run
}

export async function viewing(folder, cache = folderWith()) {
  vi.stubEnv("TILTYARD_CACHE", cache)
  const [scope, notices] = [Scope.makeUnsafe(), []]
  const close = () => Effect.runPromise(Scope.close(scope, Exit.void))
  onTestFinished(async () => {
    await close()
    vi.unstubAllEnvs()
  })
  const shelf = await openShelf([folder]).pipe(
    Scope.provide(scope),
    Effect.provideService(Progress, ({ message }) => notices.push(message)),
    Effect.runPromise,
  )
  const app = dashboardApp(shelf, new Map())
  const request = (route, query = {}) =>
    app.request(`/api/runs/${shelf.list()[0].key}/${route}?${new URLSearchParams(query)}`)
  /** The first run, once all is indexed. */
  function info() {
    shelf.list()
    while (shelf.work());
    return shelf.list()[0]
  }
  async function get(route, query = {}) {
    info()
    const response = await request(route, query)
    if (!response.ok) throw new Error(`${response.status}: ${(await response.json()).error}`)
    return response.json()
  }
  async function ids(query = {}) {
    const found = []
    for (let total = 1; found.length < total; ) {
      const page = await get("episodes", { ...query, offset: found.length, limit: 200 })
      found.push(...page.rows.map(({ id }) => id))
      total = page.total
    }
    return found
  }
  return { shelf, cache, notices, close, request, info, get, ids }
}
