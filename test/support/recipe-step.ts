/** One step of `train` on a recipe, with its own settings. Every other episode is the solution, so that a weak policy has a gradient. */

import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { Pool } from "../../core/environment/pool.ts"
import { Engine } from "../../core/episode/engine.ts"
import { solutionEngine } from "../../core/episode/solution.ts"
import { train } from "../../core/training/train.ts"
import { prepareJob } from "../../runtimes/input/prepare-job.ts"
import { openTraining } from "../../runtimes/jobs.ts"
import { recipeNames } from "../../tasks/recipes/index.ts"
import { readLog } from "./cli.ts"
import { folderWith, needs, onPlatform } from "./machine.ts"
import { askPython } from "./python.ts"

/** A small model rambles, at a tenth of a second a token. */
const MOST_SAMPLED = 24

function withSolutions(services) {
  const [pool, engine] = [Context.get(services, Pool), Context.get(services, Engine)]
  const [leases, begun] = [new Map(), new Map()]
  const lease = (...given) =>
    Effect.tap(pool.lease(...given), (lease) => Effect.map(Effect.fiberId, (id) => leases.set(id, lease)))
  const brief = {
    ...engine,
    generate: (request) => engine.generate({ ...request, maxTokens: Math.min(request.maxTokens, MOST_SAMPLED) }),
  }
  const forEpisode = Effect.map(Effect.fiberId, (id) => {
    const { task, spec, tools } = leases.get(id)
    begun.set(task.id, (begun.get(task.id) ?? 0) + 1)
    const solves = task.split === "train" && begun.get(task.id) % 2 === 1
    return solves ? solutionEngine(engine, spec.solution, [...tools.values()], spec.actions) : brief
  })
  return services.pipe(Context.add(Pool, { ...pool, lease }), Context.add(Engine, { ...engine, forEpisode }))
}

/** Gives the folder of the model that it saved. */
async function takeStep(recipe, model) {
  const value = { steps: 1, out: join(folderWith(), "run"), model }
  const summary = await onPlatform(
    Effect.gen(function* () {
      const job = yield* prepareJob(recipe, { own: { value, locate: () => "test" }, command: "train" })
      return yield* Effect.provideContext(train(job.taskSet, job.settings), withSolutions(yield* openTraining(job)))
    }),
  )
  expect(summary).toMatchObject({ updates: 1, faults: { environment: 0, engine: 0, evaluator: 0 } })
  expect(summary.heldOut.map(({ step }) => step)).toEqual([0, 1])
  const [{ gradientNorm, maxLogprobGap }] = readLog(summary.run, "steps")
  expect(gradientNorm).toBeGreaterThan(0)
  expect(maxLogprobGap).toBeLessThan(1e-3)
  return summary.model
}

/** NumPy has no bfloat16, which is the upper half of a float32. PyTorch would take seconds to start. */
const LARGEST_CHANGE = `
from pathlib import Path
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import deserialize
def floats(dtype, data, shape):
    if dtype == "BF16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, {"F32": np.float32}[dtype])
def weights(name):
    file = Path(name, "model.safetensors") if Path(name).exists() else Path(hf_hub_download(name, "model.safetensors"))
    return {key: floats(**tensor) for key, tensor in deserialize(file.read_bytes())}
base, trained = map(weights, given)
result = max(float(np.abs(trained[key] - each).max()) for key, each in base.items())`

export const RECIPES = recipeNames.filter((name) => name !== "quickstart")

export function expectToLearnOnEach(models) {
  it.for(RECIPES)("changes its weights in one step on %s", async (recipe, test) => {
    if (recipe === "browser") needs(test, "chromium")
    const model = recipe === "vision" ? models.vision : models.text
    const change = await askPython(LARGEST_CHANGE, [model, await takeStep(recipe, model)])
    expect(change).toBeGreaterThan(1e-7)
    expect(change).toBeLessThan(1e-2)
  })
}
