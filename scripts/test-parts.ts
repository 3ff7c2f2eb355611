/** The parts that `npm test` deals out to its lanes, by their test files. */

/** These need none of the private Python environments, so they run while those are installed. */
const sandboxes = [
  "test/providers/sandboxes/{chaos,confinement,docker-hosts,images,limits,other-user,suite}.test.ts",
  "test/core/environment/{pool,postgres,servers}.test.ts",
  "test/core/rollout/fault-table.test.ts",
  "test/runtimes/runtimes.test.ts",
]

/** These use no container, so any of them may run beside any other part. The longest come first. */
export const FREE_PARTS: Readonly<Record<string, Array<string>>> = {
  engines: ["test/providers/engines/**/*.test.ts"],
  trainers: ["test/providers/trainers/**/*.test.ts"],
  tasks: ["test/tasks/{quickstart,gsm8k}.test.ts", "test/runtimes/installed.test.ts"],
  manual: ["test/manual/*.test.ts"],
  rewards: ["test/tasks/{rewards,rows,importers}/**/*.test.ts"],
  recipes: ["test/tasks/recipes/!(swe*).test.ts"],
  runs: ["test/runtimes/run/*.test.ts"],
  tools: ["test/tasks/tools/**/!(bash-terminal|ipython-code).test.ts"],
  research: ["test/runtimes/{checking,dashboard,init,view}/*.test.ts"],
  episodes: ["test/core/{episode,regrading,run,training}/**/*.test.ts"],
  services: [
    "test/core/http/agent/*.test.ts",
    "test/runtimes/{agent-endpoint,library,observing,outside-trainer}.test.ts",
  ],
  rollouts: ["test/core/{http,http/tools,rollout,task}/!(fault-table).test.ts"],
}

/** Each runs the providers' suite and its own tests, beside a cluster that is started for it. */
export const CLUSTERS = ["kubernetes", "ray"]

const besideCluster = (kind: string) => [
  "test/providers/sandboxes/{confinement,limits,suite}.test.ts",
  `test/clusters/{${kind},any}/*.test.ts`,
]

const named: typeof FREE_PARTS = { sandboxes, ...FREE_PARTS }

/** `rest` has every file that no other part names. With no part, that is all of them. */
export function filesOf(part = "", cluster?: string) {
  if (cluster) return { include: besideCluster(cluster) }
  return {
    include: named[part] ?? ["test/**/*.test.ts"],
    exclude: ["test/{long,clusters}/**", ...(part === "rest" ? Object.values(named).flat() : [])],
  }
}
