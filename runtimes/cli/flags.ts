/** The flags that commands share, and how flags become settings. */

import type { Locate } from "../../core/problems.ts"
import { type Given, prepareJob, type Tasks } from "../input/prepare-job.ts"
import { APART, type Command, type Flag, type Values } from "./command.ts"
import { sandboxFlags } from "./sandbox-flags.ts"
import { verlFlags } from "./verl-flags.ts"

export const engineFlags: Command["flags"] = {
  model: { takes: "NAME|FOLDER", help: "A model on the Hugging Face hub, in a folder, or at the engine" },
  engine: { takes: "KIND", help: "local (the default), vllm or sglang; without training, also llama.cpp or openai" },
  "engine-url": {
    takes: "URL",
    repeats: ",",
    help: "The engine's address, with or without /v1; once for each replica",
  },
  format: { takes: "NAME", help: "How the model writes tool calls; by default, as its chat template does" },
}

export const samplingFlags: Command["flags"] = {
  temperature: { takes: "X", help: "The sampling temperature" },
  "max-tokens": { takes: "N", help: "The most tokens in one turn" },
}

export const environmentFlags: Command["flags"] = {
  ...sandboxFlags,
  environments: { takes: "N", help: "The most environments alive at once, idle ones included" },
  warm: { takes: "N", help: "Spare environments to keep ready, of each kind in use" },
}

export const configFlags: Command["flags"] = {
  config: { takes: "FILE", help: "Settings in YAML or JSON, or a recipe's by name, such as gpu; flags win over it" },
  json: { help: "Print the result as JSON" },
}

export const rowFlags: Command["flags"] = {
  dataset: {
    takes: "FILE",
    repeats: APART,
    help: "Rows in place of the task's own: a file, or hf://datasets/OWNER/NAME/PATH",
  },
  "held-out": {
    takes: "FILE|SHARE",
    repeats: APART,
    help: "Rows that are never trained on: a file, or a share such as 0.1",
  },
}

export const universeFlags: Command["flags"] = {
  servers: { takes: "FILE", help: "MCP-Universe's server_list.json, for its tasks" },
  online: { takes: "NAMES", repeats: ",", help: "Those of its servers that may use the network, or none" },
  operators: { takes: "FILE", repeats: APART, help: "Operators for evaluator chains, in Python or TypeScript" },
}

export const chartFlags: Command["flags"] = {
  tensorboard: { help: "Write figures for TensorBoard to tensorboard/ in the run's folder" },
  wandb: { takes: "MODE", help: "Send figures to Weights & Biases: online (with WANDB_API_KEY), offline or off" },
  "wandb-project": { takes: "NAME", help: "The project there; WANDB_PROJECT or tiltyard by default" },
}

/** Those of `train` and `eval`. */
export const sharedFlags: Command["flags"] = {
  ...rowFlags,
  ...universeFlags,
  ...engineFlags,
  ...samplingFlags,
  ...environmentFlags,
  samples: { takes: "N", help: "Episodes for each task that is evaluated" },
  seed: { takes: "N", help: "Decides the order of tasks and all sampling" },
  out: { takes: "FOLDER", help: "The run's folder; by default a new one under runs/" },
  resume: { help: "Go on with the run at --out, or else with the newest of these tasks under runs/" },
  port: { takes: "N", sets: "metricsPort", help: "Serve /metrics for Prometheus here; 0 takes any free port" },
  ...chartFlags,
  ...configFlags,
  ...verlFlags,
}

const camelCase = (flag: string): string => flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase())

function settingValue(text: string, { takes, repeats }: Partial<Flag> = {}): unknown {
  if (!takes) return true
  // A comma may also be part of a URL.
  const parts = repeats ? text.split(repeats === "," ? /,(?=\w+:\/\/)/ : repeats) : [text]
  if (parts.length > 1) return parts
  const isNumber = ["N", "X", "FILE|SHARE"].includes(takes) && !Number.isNaN(Number(text))
  return isNumber ? Number(text) : text
}

/** `more` has settings that come from no flag. */
export function jobFromFlags(
  tasks: Tasks,
  flags: Command["flags"],
  { config, json: _, ...values }: Values,
  command?: Given["command"],
  more: object = {},
) {
  const settingOf = (flag: string) => flags[flag]?.sets ?? camelCase(flag)
  const given = Object.entries(values).map(([flag, text = ""]) => [settingOf(flag), settingValue(text, flags[flag])])
  const { temperature, maxTokens, ...settings } = Object.fromEntries(given)
  const value = { ...settings, ...more, sampling: { temperature, maxTokens } }
  const locate: Locate = (path) => `--${Object.keys(values).find((flag) => path.includes(settingOf(flag)))}`
  return prepareJob(tasks, { own: { value, locate }, config, command })
}
