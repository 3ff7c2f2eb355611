/**
 * Trains the `search` recipe on FairytaleQA, and finds the paired gain in exact match on stories that it never saw. Words:
 * the data's folder, then the run's. It prints JSON, or with `--publish` writes its table in docs/.
 */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { parseArgs } from "node:util"
import * as Effect from "effect/Effect"
import { compareJob } from "../runtimes/compare/job.ts"
import { train } from "../runtimes/index.ts"
import { platform } from "../runtimes/platform.ts"
import { wordsOf } from "../tasks/rewards/match.ts"
import { buildIndex } from "../tasks/tools/search/bm25.ts"
import { keep, publish, table, withInterval } from "./report.ts"

interface Question {
  readonly story: string
  readonly kind: string
  readonly question: string
  readonly golden_answers: ReadonlyArray<string>
}

const { values, positionals } = parseArgs({ allowPositionals: true, options: { publish: { type: "boolean" } } })
// A run in the same folder is resumed, and a finished one would be published as new.
const ownFolder = join("runs", values.publish ? `search-curve-${Date.now()}` : "search-curve")
const [data = "../shared/data/fairytaleqa", folder = ownFolder] = positionals
if (values.publish && !existsSync(join(data, "questions.jsonl"))) {
  keep("search-curve", `${data} does not hold FairytaleQA. Name the folder that does`)
  process.exit()
}

// Exact match suits short answers that stand in the text.
const questions = readFileSync(join(data, "questions.jsonl"), "utf8")
  .trim()
  .split("\n")
  .map((line): Question => JSON.parse(line))
  .filter(
    ({ kind, golden_answers }) => kind === "explicit" && golden_answers.some((each) => each.split(" ").length <= 3),
  )
const stories = [...new Set(questions.map(({ story }) => story))].sort()

const isHeldOut = ({ story }: Question) => stories.indexOf(story) % 4 === 0

const corpus = resolve(data, "corpus.jsonl")
const search = await buildIndex(corpus, new AbortController().signal)
const spelt = (text: string) => ` ${wordsOf(text).join(" ")} `

/** Where the answer is not in the passage, a group is all wrong and teaches nothing. Held-out rows are not chosen so. */
function canTeach({ story, question, golden_answers }: Question): boolean {
  const [hit] = search(`${story} ${question}`, { topk: 1, k1: 0.9, b: 0.4 })
  return golden_answers.some((answer) => spelt(hit?.passage ?? "").includes(spelt(answer)))
}

function save(name: string, rows: ReadonlyArray<Question>): string {
  mkdirSync(folder, { recursive: true })
  writeFileSync(join(folder, name), rows.map((row) => `${JSON.stringify(row)}\n`).join(""))
  return join(folder, name)
}

const training = questions.filter((row) => !isHeldOut(row) && canTeach(row))
Object.assign(process.env, { RETRIEVER_CORPUS: corpus, RETRIEVER_TOPK: "1" })
const { run, seconds, heldOut } = await train("search", {
  config: "tasks/recipes/search/fairytale.yaml",
  dataset: save("train.jsonl", training),
  heldOut: save("held-out.jsonl", questions.filter(isHeldOut)),
  out: join(folder, "run"),
  resume: true,
  onProgress(event) {
    if (["step", "heldOut", "notice"].includes(event.type)) console.error(JSON.stringify(event).slice(0, 120))
  },
})

const { tasks: rows, difference: gain } = await Effect.runPromise(Effect.provide(compareJob(run, run), platform))
if (values.publish) {
  const stageOf = (step: number) => (step === 0 ? "After the warm start" : `After ${step} steps of RL`)
  const scores = [
    ...heldOut
      .filter((_, at) => at === 0 || at === heldOut.length - 1)
      .map((score) => [stageOf(score.step), withInterval(score, 3)]),
    ["Gain, paired by question", withInterval(gain, 3)],
  ]
  const titles = [`On ${rows} held-out questions`, "Exact match, with its 95% interval"]
  publish("search-curve", table(titles, scores), `Training took ${Math.round(seconds / 60)} minutes.`)
} else console.log(JSON.stringify({ run, rows, minutes: seconds / 60, heldOut, gain }, null, 2))
