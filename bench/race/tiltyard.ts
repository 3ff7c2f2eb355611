/** Tiltyard as a user calls it. It keeps token ids and log-probabilities, and writes every episode to a run's folder. */
import { evaluate } from "../../runtimes/index.ts"
import { follow } from "./chain.ts"
import { enter } from "./entrant.ts"

const inputSchema = { type: "object", properties: { value: { type: "integer" } }, required: ["value"] }

await enter(async ({ url, system, rows, concurrency, tool: { filler, ...tool }, server, out }, go) => {
  const [command, ...args] = server ?? []
  // A text of its own, as a real tool's is. Joined strings would all share the filler.
  const run = ({ value }: Readonly<Record<string, unknown>>) =>
    Buffer.from(follow(Number(value), undefined, filler)).toString()
  const summary = await evaluate(
    {
      name: "chain",
      dataset: [...rows],
      instruction: [
        { role: "system", content: system },
        { role: "user", content: "{{prompt}}" },
      ],
      ...(command ? { mcpServers: { archive: { command, args } } } : { tools: [{ ...tool, inputSchema, run }] }),
      limits: { turns: 100, tokens: 200_000, observationCharacters: 8000 },
      evaluators: [{ type: "answer", equals: "{{answer}}" }],
    },
    {
      engine: "vllm",
      engineUrl: url,
      sandbox: process.argv[3] ?? "process",
      environments: concurrency,
      stages: { acquire: concurrency, run: concurrency, evaluate: concurrency },
      out,
      onProgress: (event) => event.type === "phase" && event.name === "eval" && go(),
    },
  )
  return { episodes: summary.episodes, rewards: Math.round(summary.mean * summary.episodes) }
})
