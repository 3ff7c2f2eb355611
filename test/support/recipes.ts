/** Plays a recipe, or any task file, on a real pool and with no model. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { expect } from "vitest"
import { Engine } from "../../core/episode/engine.ts"
import { solutionEngine } from "../../core/episode/solution.ts"
import { requestsFor } from "../../core/rollout/request.ts"
import { rollout } from "../../core/rollout/rollout.ts"
import { prepareJob } from "../../runtimes/input/prepare-job.ts"
import { openPool } from "../../runtimes/jobs.ts"
import { checkTasks } from "./checking.ts"
import { onPlatform } from "./machine.ts"
import { scripted } from "./scripted.ts"

export const SOLUTION = (spec) => spec.solution
export const NOTHING = () => [{ answer: "" }]

/**
 * Each of `policies` gives steps, as a `solution` has them, from a task's spec, the task and all tasks. Gives a list of
 * episodes for each policy, in the order of the rows. `pick` chooses tasks, and the other options are a run's settings.
 */
export function playPolicies(tasks, policies, { engine = scripted([]), pick = (all) => all, ...value } = {}) {
  const sampling = { temperature: 1, topP: 1, maxTokens: 100_000 }
  return onPlatform(
    Effect.gen(function* () {
      const job = yield* prepareJob(tasks, { own: { value, locate: () => "test" } })
      const all = [...job.taskSet.tasks]
      const services = Context.add(yield* openPool(job, job.settings.environments ?? 4), Engine, engine)
      return yield* Effect.forEach(policies, (policy) => {
        const follow = ({ spec, task, tools }) =>
          solutionEngine(engine, policy(spec, task, all), [...tools.values()], spec.actions)
        const requests = [...requestsFor(pick(all), { seed: 0, step: 0, samples: 1, sampling })]
        const stream = Stream.fromIterable(requests.map((request) => ({ ...request, engine: follow })))
        return Stream.runCollect(rollout(stream, { faults: { delayMillis: 1 } })).pipe(
          Effect.map((episodes) => new Map(episodes.map((episode) => [episode.id, episode]))),
          Effect.map((byId) => requests.map(({ id }) => byId.get(id))),
          Effect.provideContext(services),
        )
      })
    }),
  )
}

/** `check` of every row, with no repeat, finds nothing and no reward for silence. Gives the solutions' episodes by row. */
export async function checkRecipe(recipe, settings) {
  const played = []
  const onEpisode = (episode, what) => played.push({ ...episode, what })
  const { findings, tasks, solutions } = await checkTasks(recipe, { all: true, repeats: 1 }, settings, { onEpisode })
  expect({ findings, solutions }).toEqual({ findings: [], solutions: tasks })
  const { "the solution": solved, "doing nothing": idle } = Object.groupBy(played, ({ what }) => what)
  expect(Math.min(...solved.map(({ reward }) => reward))).toBeGreaterThanOrEqual(1)
  expect(Math.max(...idle.map(({ reward }) => reward))).toBeLessThanOrEqual(0)
  return solved.sort((a, b) => a.task.localeCompare(b.task, "en", { numeric: true }))
}
