import * as Effect from "effect/Effect"
import { Progress } from "../../core/progress.ts"
import { exportEpisode } from "../../core/run/record.ts"
import { taskNamed } from "../input/task-named.ts"
import { playJob } from "../play/job.ts"
import { openKeyboard } from "../play/keyboard.ts"
import type { Command } from "./command.ts"
import { jobFromFlags } from "./flags.ts"
import { SYNOPSES } from "./synopses.ts"
import { taskFlags } from "./task-flags.ts"
import { plainText } from "./terminal.ts"

const flags: Command["flags"] = {
  task: { takes: "ID", help: "Which task, by its id or its row's number; the first by default" },
  out: { takes: "FOLDER", help: "Save the images of the prompt and of results here" },
  ...taskFlags,
  json: { help: "Talk on standard error, and print the episode and its solution as JSON" },
}

export const play: Command = {
  ...SYNOPSES.play,
  flags,
  run: Effect.fnUntraced(
    function* (tasks = "", { task: id, out: folder, ...values }, print) {
      const job = yield* jobFromFlags(tasks, flags, values)
      const task = yield* taskNamed(job.taskSet, id ?? job.taskSet.tasks[0]?.id ?? "")
      const output = values.json ? process.stderr : process.stdout
      const say = (text: string) => Effect.sync(() => void output.write(`${plainText(text)}\n`))
      const played = yield* playJob(job, task, { keyboard: yield* openKeyboard(output), say, folder })
      // Printing waits until all that was said has been written.
      yield* print(
        played && values.json ? JSON.stringify({ ...exportEpisode(played.episode), solution: played.solution }) : "",
      )
    },
    Effect.scoped,
    // The line of progress would be drawn over what is being typed.
    Effect.updateService(Progress, (progress) => (event) => (event.type === "notice" ? progress(event) : undefined)),
  ),
}
