/** Metrics, spans and replicas, through the command line. The engines and the collector are mocks. */
import { expect, it } from "vitest"
import { runtimes, start, summaryOf, tiltyard } from "../support/cli.ts"
import { chatApi, jsonApi, listen } from "../support/http.ts"
import { folderWith } from "../support/machine.ts"

const TASK = `export default {
  instruction: "Go.",
  tools: [{ name: "look", description: "", run: () => "seen" }],
  evaluators: [{ type: "answer", equals: "done" }],
}`
const args = (urls, ...more) => [
  ...["eval", "task.mjs", "--engine", "openai", "--model", "m", "--sandbox", "process", "--json"],
  ...urls.flatMap((url) => ["--engine-url", url]),
  ...more,
]
const project = () => folderWith({ "task.mjs": TASK })

it("serves what waits where for Prometheus", async () => {
  let answered = 0
  const done = { choices: [{ message: { content: "done" } }], usage: { prompt_tokens: 1, completion_tokens: 7 } }
  const { url } = await jsonApi(() => (answered++ < 2 ? done : new Promise(() => {})))
  const flags = ["--samples", "9", "--environments", "3", "--port", "0"]
  const { output } = start([...runtimes.node, ...args([url], ...flags)], { cwd: project() })
  const scrape = async () => (await fetch(/Metrics are at (.*)/.exec(output.stderr)[1])).text()
  await expect.poll(scrape).toContain("tiltyard_sampled_tokens_total 14\n")
  await expect
    .poll(async () => (await scrape()).split("\n"))
    .toEqual(
      expect.arrayContaining([
        "# TYPE tiltyard_episodes_total counter",
        'tiltyard_episodes_total{stop="answered"} 2',
        'tiltyard_place_episodes{place="engine"} 3',
        'tiltyard_limit{on="environments"} 3',
      ]),
    )
})

it("sends each episode's spans to OpenTelemetry, with no key and no error's text", async () => {
  const collector = await jsonApi(() => ({}))
  const turns = [
    [400, { error: "hunter2" }],
    { choices: [{ message: { tool_calls: [{ function: { name: "look", arguments: "{}" } }] } }] },
  ]
  const { url } = await jsonApi(() => turns.shift() ?? { choices: [{ message: { content: "done" } }] })
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" }
  await summaryOf(tiltyard(args([`${url}?key=hunter2`]), { cwd: project(), env }))

  const spans = collector.requests.flatMap(({ body }) => body.resourceSpans[0].scopeSpans[0].spans)
  const pathOf = (span) =>
    span ? `${pathOf(spans.find(({ spanId }) => spanId === span.parentSpanId))}/${span.name}` : ""
  expect([...new Set(spans.map(pathOf))].sort()).toEqual(
    ["", "/acquire", "/evaluate", "/run", "/run/engine", "/run/tools"].map((path) => `/episode${path}`),
  )
  expect(spans.find(({ name }) => name === "episode").attributes).toContainEqual({
    key: "retries",
    value: { intValue: 1 },
  })
  expect(JSON.stringify(collector.requests)).not.toContain("hunter2")
})

it("keeps its results clean when the collector refuses", async () => {
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: (await listen((_, response) => response.writeHead(400).end())).url }
  const done = tiltyard(args([(await chatApi(["done"])).url]), { cwd: project(), env })
  expect(await summaryOf(done)).toMatchObject({ mean: 1 })
  expect((await done).stderr).toMatch(/collector took no spans/)
})

it("shares episodes among the replicas that are named, and goes on without one that is down", async () => {
  const [one, other, down] = [await chatApi(["done"]), await chatApi(["done"]), await listen(() => {})]
  down.stop()
  const summary = await summaryOf(
    tiltyard(args([one.url, `${other.url},${down.url}`], "--samples", "6"), { cwd: project() }),
  )
  expect(summary).toMatchObject({ mean: 1, episodes: 6, retried: { engine: 0 } })
  // An episode goes to the one with the fewest under way, so the shares depend on how soon the first ones end.
  const shares = [one, other].map(({ requests }) => requests.length)
  expect({ all: shares[0] + shares[1], each: shares.every(Boolean) }).toEqual({ all: 6, each: true })
})
