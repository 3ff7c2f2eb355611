/** Our reward managers against VerlTool's own, on the same transcripts. */

import { execFileSync } from "node:child_process"
import { join } from "node:path"
import { expect, it } from "vitest"
import { managers } from "../../tasks/rewards/verltool/index.ts"
import { needs, sharedData } from "../support/machine.ts"
import { pythonWith } from "../support/overlay.ts"
import { rowsOf } from "../support/real-rows.ts"
import { verlToolFolder } from "../support/verltool.ts"
import {
  box,
  CASES,
  caseFolder,
  casesOf,
  PROMPT,
  playCases,
  stop,
  truth,
  WIKI,
} from "../tasks/rewards/verltool-cases.ts"

/** They give plain accuracy when they validate. */
const PLAIN = ["torl", "mt_torl", "deepsearch", "sqlcoder", "pixel_reasoner", "simpletir", "audio"]

async function askVerlTool(cases, cwd, validates = false) {
  const source = verlToolFolder()
  const input = JSON.stringify({ source, cases, validates, prompt: PROMPT })
  const argv = ["-B", join(import.meta.dirname, "verltool_rewards.py")]
  const options = { input, cwd, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 28 }
  return JSON.parse(
    execFileSync(await pythonWith("long/verltool-rewards"), argv, options)
      .trim()
      .split("\n")
      .at(-1),
  )
}

const about = ({ evaluator, row, turns }) => JSON.stringify([evaluator, row, turns])
const rounded = (reward) => Number(reward.toFixed(5)) + 0
const labelled = (cases, rewards) => cases.map((each, at) => `${about(each)}: ${rounded(rewards[at])}`)

async function expectAsListed(cases) {
  const { rewards, names } = await askVerlTool(cases, caseFolder())
  const listed = cases.map(({ theirs }) => theirs)
  expect(labelled(cases, rewards)).toEqual(labelled(cases, listed))
  return names
}

async function bothOn(cases, split = "dataset") {
  const folder = caseFolder()
  const episodes = await playCases(cases, folder, split)
  expect(episodes.filter(({ fault }) => fault)).toEqual([])
  const { rewards } = await askVerlTool(cases, folder, split === "heldOut")
  return { episodes, ours: episodes.map(({ reward }) => rounded(reward)), theirs: rewards.map(rounded) }
}

it("gets from VerlTool the rewards that the quick test lists for it", async (test) => {
  needs(test, "verltool")
  await expectAsListed(CASES)
})

it("has each of VerlTool's managers, and gets from wikiRL the rewards that are listed", async (test) => {
  needs(test, "verltool", "webarena")
  const ours = managers.map((kind) => kind.in.shape.type.value)
  expect([...(await expectAsListed(WIKI)), "naive"].sort()).toEqual(ours.sort())
})

it("scores held-out rows as VerlTool validates", async (test) => {
  needs(test, "verltool")
  const cases = CASES.filter(({ evaluator, reward, theirs }) => PLAIN.includes(evaluator.type) && reward === theirs)
  const { ours, theirs } = await bothOn(cases, "heldOut")
  expect(labelled(cases, ours)).toEqual(labelled(cases, theirs))
  expect(new Set(ours)).toEqual(new Set([0, 1]))
})

/** For each row, a case with its own answer, and one with the next row's. */
const withNext = (rows, make) => [0, 1].flatMap((by) => rows.map((row, at) => make(row, rows[(at + by) % rows.length])))

const solutions = (type, data_source) => () =>
  withNext(rowsOf("math500/test500.jsonl"), ({ answer }, { solution }) => [
    type,
    truth(answer, { data_source }),
    [solution],
  ])

const sums = (type, write) => () => {
  const resultOf = ({ answer }) => answer.split("#### ")[1].replaceAll(",", "")
  return withNext(rowsOf("gsm8k/test.jsonl").slice(0, 300), (row, { answer }) => [
    type,
    truth(resultOf(row), { data_source: "openai/gsm8k" }),
    [write(answer)],
  ])
}

/** A question's second reference answer against its first. */
const stories = (type, write) => () =>
  rowsOf("fairytaleqa/questions.jsonl")
    .filter(({ golden_answers }) => golden_answers.length > 1)
    .slice(0, 500)
    .map(({ golden_answers: [first, second] }) => [type, truth([first]), [write(second)]])

const queries = () =>
  withNext(rowsOf("sql-eval/questions.jsonl"), (row, { query }) => [
    "sqlcoder",
    { extra_info: { db_path: join(sharedData, "sql-eval/db", `${row.db_id}.sqlite`), gt_sql: row.query } },
    [`<solution>${query}</solution>`],
  ])

const tagged = (answer) => answer.replace(/#### (.*)/, "<answer>$1</answer>")

/** The counts are of all transcripts, those that are right here, and those that earn more here and less here. */
it.for([
  ["torl", "MATH-500", solutions("torl"), [1000, 503, 0, 0]],
  ["pixel_reasoner", "MATH-500", solutions("pixel_reasoner"), [1000, 503, 2, 0]],
  ["simpletir", "MATH-500", solutions("simpletir", "HuggingFaceH4/MATH-500"), [1000, 503, 0, 0]],
  ["naive", "GSM8K", sums("naive", String), [600, 303, 0, 0]],
  ["gsm8k_code", "GSM8K", sums("gsm8k_code", tagged), [600, 303, 0, 0]],
  ["mcp_static", "GSM8K", sums("mcp_static", String), [600, 303, 4, 15]],
  ["sqlcoder", "sql-eval", queries, [258, 131, 0, 0]],
  ["search_r1_qa_em", "FairytaleQA", stories("search_r1_qa_em", (text) => `<answer>${text}</answer>`), [500, 68, 0, 0]],
  ["deepsearch", "FairytaleQA", stories("deepsearch", box), [500, 54, 0, 0]],
  ["wikiRL", "FairytaleQA", stories("wikiRL", stop), [500, 54, 0, 1]],
])("%s on %s differs from VerlTool only as counted", async ([type, , list, counts], test) => {
  needs(test, "verltool", "data", ...(type === "wikiRL" ? ["webarena"] : []))
  const { episodes, ours, theirs } = await bothOn(casesOf(list()))
  const right = episodes.filter(({ verdicts: [{ score }] }) => score === 1)
  const [more, less] = [1, -1].map((sign) => ours.filter((reward, at) => sign * (reward - theirs[at]) > 1e-4))
  expect([episodes, right, more, less].map(({ length }) => length)).toEqual(counts)
})
