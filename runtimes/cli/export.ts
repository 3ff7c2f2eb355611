import * as Stream from "effect/Stream"
import { readEpisodes } from "../run/reading.ts"
import type { Command } from "./command.ts"

export const exportRun: Command = {
  argument: "RUN",
  summary: "Print a run's episodes as JSON Lines.",
  flags: {},
  run: (folder = "", _, print) => Stream.runForEach(readEpisodes(folder), (episode) => print(JSON.stringify(episode))),
}
