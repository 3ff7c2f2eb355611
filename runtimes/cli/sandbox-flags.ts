/** The flags that choose a sandbox. */
import * as Effect from "effect/Effect"
import type { Locate } from "../../core/problems.ts"
import { readSettings, resolveSettings } from "../input/settings.ts"
import type { Command, Values } from "./command.ts"

export const sandboxFlags: Command["flags"] = {
  sandbox: {
    takes: "KIND",
    help: "bubblewrap, docker, apptainer, process, kubernetes or ray; by default, one here that suits the tasks",
  },
  image: { takes: "IMAGE", help: "The image for tasks that name none" },
  "image-cache": { takes: "SIZE", help: "The most that pulled and built images may take; 50G by default" },
}

export const clusterFlags: Command["flags"] = {
  config: { takes: "FILE", help: "Settings in YAML or JSON, for those of the sandbox, such as kubernetes and ray" },
}

/** For a command that has no run, and so no use for the other settings. */
export const sandboxSettings = Effect.fnUntraced(function* (values: Values) {
  const { config, sandbox, image, "image-cache": imageCache } = values
  const locate: Locate = ([key]) => `--${key === "imageCache" ? "image-cache" : String(key)}`
  const files = yield* readSettings(config === undefined ? [] : [config])
  return yield* resolveSettings([...files, { value: { sandbox, image, imageCache }, locate }])
})
