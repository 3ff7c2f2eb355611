import * as Effect from "effect/Effect"
import { Settings } from "../../core/run/settings.ts"
import { makeTasks } from "../../core/task/task.ts"
import { passes } from "./scripted.ts"

const file = { name: "t", instruction: "{{n}}", dataset: [{ n: 1 }, { n: 2 }, { n: 3 }], heldOut: [{ n: 4 }] }

/** How an outside trainer is launched on three training rows and a held-out one. */
export const launchOf = (trainer, given, overrides = [], rest = {}) =>
  Effect.runPromise(
    Effect.flatMap(makeTasks({ ...file, evaluators: [passes] }), ({ tasks }) => {
      const { train: training, heldOut } = Object.groupBy(tasks, ({ split }) => split)
      const settings = { settings: Settings.parse(given), given: new Set(Object.keys(given)) }
      return trainer({ ...settings, model: "/m", training, heldOut, folder: "/f", resumes: false, overrides, ...rest })
    }),
  )
