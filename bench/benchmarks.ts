/** The benchmarks, in the order in which they run. Each is the script `bench/NAME.ts`. */
export interface Benchmark {
  readonly measures: string
  /** Roughly, on two cores. */
  readonly minutes: number
  /** What it writes in docs/performance.md. */
  readonly sections: ReadonlyArray<string>
  /** The words that it takes. */
  readonly usage?: string
  /** What goes before them, for a script that otherwise prints JSON. */
  readonly flags?: ReadonlyArray<string>
  readonly runtime?: "bun"
}

export const BENCHMARKS: Readonly<Record<string, Benchmark>> = {
  race: {
    measures: "Episodes a second, beside other rollout engines",
    minutes: 25,
    sections: ["race-functions", "race-functions-delayed", "race-stdio", "race-stdio-delayed"],
    usage: "[RACE…] [--rounds N]",
  },
  capacity: {
    measures: "What one process holds, and how its costs grow",
    minutes: 6,
    sections: ["capacity-holding", "capacity-lengths", "capacity-growth"],
    usage: "[PART…]",
  },
  trainer: {
    measures: "The local trainer, beside TRL's",
    minutes: 10,
    sections: ["trainer"],
    usage: "[GROUPS [STEPS]]",
  },
  scheduler: {
    measures: "The rollout's own sizing and `async`, in simulation",
    minutes: 25,
    sections: ["scheduler", "run-workers", "placement"],
  },
  environments: {
    measures: "What a lease costs in each kind of sandbox",
    minutes: 12,
    sections: ["environments"],
    usage: "[PROVIDER…]",
  },
  tools: {
    measures: "The tool server, beside VerlTool's at URL",
    minutes: 4,
    sections: ["tools", "trajectories"],
    usage: "[URL] [--seconds N]",
  },
  clusters: {
    measures: "Ray and Kubernetes, started on this machine",
    minutes: 10,
    sections: ["ray-nodes", "cluster-calls", "cluster-costs"],
    usage: "[ray|kubernetes]",
  },
  view: { measures: "The dashboard's server on large runs", minutes: 2, sections: ["view"], usage: "[EPISODES]" },
  rows: { measures: "Loading a million rows", minutes: 6, sections: ["rows"], usage: "[ROWS [FORMAT…]]" },
  overlap: { measures: "`async` beside `colocated`, on a real model", minutes: 20, sections: ["overlap"] },
  "learning-curve": {
    measures: "The quickstart on three seeds, and with shuffled rewards",
    minutes: 45,
    sections: ["learning-curve"],
    flags: ["--publish"],
    runtime: "bun",
  },
  "search-curve": {
    measures: "The `search` recipe on FairytaleQA",
    minutes: 55,
    sections: ["search-curve"],
    usage: "[FOLDER]",
    flags: ["--publish"],
  },
}
