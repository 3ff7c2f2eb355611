/** The flags that commands share, and how flags become settings. */
import { prepareJob } from "../jobs.ts"
import type { Command, Values } from "./command.ts"

export const engineFlags: Command["flags"] = {
  model: { takes: "NAME|FOLDER", help: "A model on the Hugging Face hub, in a folder, or at the engine" },
  engine: { takes: "KIND", help: "local (the default); for eval, also vllm or openai" },
  "engine-url": { takes: "URL", help: "The engine's address, with or without /v1" },
}

export const sandboxFlags: Command["flags"] = {
  sandbox: { takes: "KIND", help: "bubblewrap, docker, apptainer or process; by default, one that suits the tasks" },
  image: { takes: "IMAGE", help: "The image for tasks that name none" },
  "image-cache": { takes: "SIZE", help: "The most that pulled and built images may take; 50G by default" },
}

export const environmentFlags: Command["flags"] = {
  ...sandboxFlags,
  environments: { takes: "N", help: "The most environments alive at once, idle ones included" },
  warm: { takes: "N", help: "Spare environments to keep ready, of each kind in use" },
}

export const configFlags: Command["flags"] = {
  config: { takes: "FILE", help: "Settings in YAML or JSON; flags win over it" },
  json: { help: "Print the result as JSON" },
}

/** Those of `train` and `eval`. */
export const sharedFlags: Command["flags"] = {
  ...engineFlags,
  ...environmentFlags,
  samples: { takes: "N", help: "Episodes for each task that is evaluated" },
  temperature: { takes: "X", help: "The sampling temperature" },
  "max-tokens": { takes: "N", help: "The most tokens in one turn" },
  seed: { takes: "N", help: "Decides the order of tasks and all sampling" },
  out: { takes: "FOLDER", help: "The run's folder; by default a new one under runs/" },
  ...configFlags,
}

const camelCase = (flag: string): string => flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase())
const kebabCase = (key: string): string => key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)

export function jobFromFlags(tasks: string, flags: Command["flags"], { config, json: _, ...values }: Values) {
  const typed = Object.entries(values).map(([flag, value]) => {
    const isNumber = ["N", "X"].includes(flags[flag]?.takes ?? "") && !Number.isNaN(Number(value))
    return [camelCase(flag), isNumber ? Number(value) : value]
  })
  const { temperature, maxTokens, ...settings } = Object.fromEntries(typed)
  const value = { ...settings, sampling: { temperature, maxTokens } }
  return prepareJob(tasks, { value, locate: (path) => `--${kebabCase(String(path.at(-1)))}` }, config)
}
