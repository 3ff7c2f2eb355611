/** What `tiltyard --help` lists. It is kept apart from the commands, so that only the one that is run gets loaded. */
import type { Command } from "./command.ts"

export const SYNOPSES = {
  init: {
    argument: "[SETTINGS]",
    summary: "Write a task file from MCP settings, a server's address, or its command after --.",
  },
  check: {
    argument: "TASKS",
    summary: "Prove tasks sound, with no model: the solution passes, doing nothing does not, and repeats agree.",
  },
  play: {
    argument: "TASKS",
    summary: "Be the agent of one task, in the terminal, and see each evaluator's verdict.",
  },
  eval: {
    argument: "TASKS",
    summary: "Run and score a task file, a recipe or a dataset, without training.",
  },
  train: {
    argument: "[TASKS]",
    summary: "Train a model on a task file, a recipe such as math, or a dataset. With none, the quickstart.",
  },
  view: {
    argument: "[RUN…]",
    summary: "Show live and finished runs in a browser. Name runs, or folders of them; by default, runs/.",
  },
  compare: {
    argument: "BEFORE [AFTER]",
    summary: "Give the difference of two runs, paired by task. Of one training run, its first and last held-out steps.",
  },
  regrade: {
    argument: "RUN [TASKS]",
    summary: "Score a run's episodes with its task file's evaluators as they are now, into a new run, with no model.",
  },
  export: {
    argument: "RUN",
    summary: "Write a run's episodes as JSON Lines, Parquet or chat transcripts, or its figures for TensorBoard.",
  },
  serve: {
    argument: "[TASKS]",
    summary: "Serve a task file's episodes to trainers, its tools to MCP clients, and its agent as a chat API.",
  },
  try: {
    argument: "TOOL",
    summary: "Show a built-in tool or a tool's file, or call it, with no model.",
  },
  tools: {
    argument: "",
    summary: "Serve tools to a VerlTool trainer, with VerlTool's flags.",
  },
  prepare: {
    argument: "[TASKS]",
    summary: "Fetch images, servers and the model, to run later with no network.",
  },
  doctor: {
    argument: "",
    summary: "Say which sandboxes work here, and which limits they enforce.",
  },
  clean: {
    argument: "",
    summary: "Remove what dead runs left. A live run's sandboxes are never touched.",
  },
} satisfies Record<string, Pick<Command, "argument" | "summary">>
