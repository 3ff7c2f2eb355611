import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { expect, it, onTestFinished, vi } from "vitest"
import { Engine } from "../../../core/episode/engine.ts"
import { imagesIn } from "../../../core/episode/messages.ts"
import { solutionEngine } from "../../../core/episode/solution.ts"
import { makePeers } from "../../../core/rollout/peers.ts"
import { groupOf } from "../../../core/rollout/request.ts"
import { makeRollout } from "../../../core/rollout/rollout.ts"
import { prepareJob } from "../../../runtimes/input/prepare-job.ts"
import { openPool } from "../../../runtimes/jobs.ts"
import { listen } from "../../support/http.ts"
import { folderWith, needs, onPlatform, sharedData } from "../../support/machine.ts"
import { writeParquet } from "../../support/parquet-rows.ts"
import { png, seeingFormat, urlOf } from "../../support/pictures.ts"
import { checkRecipe, playPolicies, SOLUTION } from "../../support/recipes.ts"
import { sampling, scripted } from "../../support/scripted.ts"

const engine = scripted([], { format: seeingFormat() })
const [RED, BLUE] = [png(56, 56), png(84, 56, [0, 0, 200])]
const lines = (...rows) => rows.map((row) => JSON.stringify(row)).join("\n")
const call = (name, args) => ({ action: `<tool_call>${JSON.stringify({ name, arguments: args })}</tool_call>` })
const shown = ({ messages }, role) =>
  messages.filter((each) => each.role === role).flatMap(({ content }) => imagesIn(content))
const load = (value) => onPlatform(prepareJob("vision", { own: { value, locate: () => "test" } }))

function zipOf(files) {
  const script = `import base64, json, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as out:
    for name, text in json.load(sys.stdin): out.writestr(name, base64.b64decode(text))`
  const path = join(folderWith(), "a.zip")
  const input = JSON.stringify(Object.entries(files).map(([name, bytes]) => [name, bytes.toString("base64")]))
  execFileSync("python3", ["-c", script, path], { input })
  return readFileSync(path)
}

function ownCache(more = {}) {
  for (const [name, value] of Object.entries(more)) vi.stubEnv(name, value)
  vi.stubEnv("TILTYARD_CACHE", folderWith())
  onTestFinished(() => void vi.unstubAllEnvs())
}

it("rewards its sample's solutions, each of which looks closer, and not silence", async () => {
  const episodes = await checkRecipe("vision")
  expect(episodes.map((episode) => shown(episode, "tool").length)).toEqual(Array(8).fill(1))
  expect(episodes.map((episode) => shown(episode, "user").length)).toEqual([1, 1, 1, 1, 1, 1, 3, 2])
})

it("pays for a look that the group lacks, charges for each after the first, and takes only the boxed words", async () => {
  const look = call("crop_image", { bbox_2d: [0, 0, 0.5, 0.5], target_image: 1 })
  const answers = ["\\boxed{Paris}", "\\boxed{\\text{paris}}", "\\boxed{Pairs}", "Paris"].map((answer) => ({ answer }))
  const scripts = [[look, look, look, answers[0]], ...answers.map((answer) => [answer])]
  const rows = lines(
    { question: "Where?", answer: "Paris", image: "a.png" },
    { question: "?", answer: "Paris", image: "a.png" },
  )
  const job = await load({ dataset: join(folderWith({ "rows.jsonl": rows, "a.png": RED }), "rows.jsonl") })
  const task = job.taskSet.tasks.find(({ split }) => split === "train")
  const peers = makePeers(scripts.length)
  const requests = [...groupOf(task, { seed: 0, step: 0, samples: scripts.length, sampling }, "")].map(
    (request, at) => ({
      ...request,
      peer: peers.join(),
      engine: ({ spec }) => solutionEngine(engine, scripts[at], [], spec.actions),
    }),
  )
  const playing = Effect.flatMap(makeRollout({}), ({ playAll }) => playAll(requests))
  const episodes = await onPlatform(
    Effect.flatMap(openPool(job, 2), (pool) => Effect.provideContext(playing, Context.add(pool, Engine, engine))),
  )
  const rewards = episodes.map(({ reward }) => reward)
  expect(rewards).toEqual([expect.closeTo(1 + 0.5 * (0.3 - 1 / 5) - 0.05 * 2, 6), 1, 1, 0, 0])
})

it("reads Pixel Reasoner's rows from the hub, with their images and frames in two archives", async () => {
  const folder = folderWith()
  await writeParquet(folder, {
    "rows.parquet": [
      { qid: "a", question: "Which?", answer: ["\\boxed{B}"], image: ["images/a.png"], is_video: false },
      { qid: "b", question: "<image>, then <image>?", answer: ["two"], image: ["v/1.png", "v/2.png"], is_video: true },
    ],
  })
  const files = {
    "rows.parquet": readFileSync(join(folder, "rows.parquet")),
    "images.zip": zipOf({ "images/a.png": RED }),
    "videos.zip": zipOf({ "v/1.png": BLUE, "v/2.png": RED }),
  }
  const asked = []
  const { url } = await listen((request, response) => {
    const name = request.url.split("/").at(-1)
    asked.push(name)
    response.writeHead(name in files ? 200 : 404).end(files[name])
  })
  ownCache({ HF_ENDPOINT: url, HF_TOKEN: "" })
  const { taskSet } = await load({ dataset: "hf://datasets/a/b/rows.parquet" })
  const rows = taskSet.tasks.map(({ row }) => row)
  expect(rows.map(({ answers }) => answers)).toEqual([["B"], ["two"]])
  expect(
    rows.map(({ question }) => question.map(({ text, image_url }) => text ?? readFileSync(image_url.url))),
  ).toEqual([
    [RED, "Which?"],
    [BLUE, ", then ", RED, "?"],
  ])
  await load({ dataset: "hf://datasets/a/b/rows.parquet" })
  expect([...new Set(asked)]).toEqual(Object.keys(files))
})

it("reads VerlTool's copy of them, with its own system turn in place of theirs", async () => {
  const folder = folderWith({ "a.png": BLUE })
  const row = {
    data_source: "vstar",
    prompt: [
      { role: "system", content: "Theirs." },
      { role: "user", content: "<image>What colour?" },
    ],
    images: [{ image: join(folder, "a.png") }],
    reward_model: { style: "rule", ground_truth: ["\\boxed{blue}"] },
  }
  const dataset = join(folderWith({ "rows.jsonl": lines(row) }), "rows.jsonl")
  const [episode] = await checkRecipe("vision", { dataset })
  expect(shown(episode, "user")).toEqual([urlOf(BLUE)])
  expect(JSON.stringify(episode.messages)).not.toContain("Theirs.")
})

it.for([
  [{ question: "?", answer: "1", image: "b.png" }, {}, /rows.jsonl:1: there is no image "b.png"/],
  [{ question: "?", answer: "1" }, {}, /rows.jsonl:1: it has no `image`/],
  [{ question: "?", image: "a.png" }, {}, /rows.jsonl:1: it has no `answer`/],
  [{ question: "<image><image>", answer: "1", image: "a.png" }, {}, /2 of <image>, and images has 1/],
  [{ question: "?", answer: "1", image: "b.png" }, { "images.zip": "text" }, /images.zip cannot be unpacked/],
])("refuses %j", async ([row, more, message]) => {
  ownCache()
  const folder = folderWith({ "rows.jsonl": lines(row), "a.png": RED, ...more })
  await expect(load({ dataset: join(folder, "rows.jsonl") })).rejects.toThrow(message)
})

it("scores BlindTest's own answers 1, and the next count 0", async (test) => {
  needs(test, "data")
  const dataset = join(sharedData, "blindtest/questions.jsonl")
  const other = (_, { row }) => [{ answer: `\\boxed{${(Number(row.answers[0]) + 1) % 3}}` }]
  const played = await playPolicies("vision", [SOLUTION, other], { engine, dataset })
  expect(played.map((all) => all.map(({ reward }) => reward))).toEqual([Array(30).fill(1), Array(30).fill(0)])
})
