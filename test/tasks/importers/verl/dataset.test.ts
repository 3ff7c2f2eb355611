/** A Parquet file as TASKS, with the flags of VerlTool's launch scripts. */
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { beforeAll, expect, it } from "vitest"
import { prepareJob } from "../../../../runtimes/input/prepare-job.ts"
import { summaryOf, tiltyard } from "../../../support/cli.ts"
import { jsonApi } from "../../../support/http.ts"
import { folderWith, needs, onPlatform } from "../../../support/machine.ts"
import { verlRow, writeParquet } from "../../../support/parquet-rows.ts"
import { png, seeingFormat } from "../../../support/pictures.ts"
import { playPolicies } from "../../../support/recipes.ts"
import { observations, scripted } from "../../../support/scripted.ts"

const folder = realpathSync(mkdtempSync(join(tmpdir(), "yard-test-")))
const at = (name) => join(folder, name)
const FENCE = "```"
const SECRET = "90210777"

const sum = (source, question, answer) => verlRow(source, question, answer, { question })
const files = {
  "train.parquet": [sum("sums", "6*7", "42")],
  "sums.parquet": [sum("sums", "2+3", "5"), sum("sums", "2+4", "6")],
  "powers.parquet": [sum("powers", "2**3", "8"), sum("powers", "2**4", "not what Python says")],
  "gsm8k.parquet": [sum("openai/gsm8k", "6*7", "42")],
  "secret.parquet": [verlRow("sums", "Guess.", SECRET, { answer: SECRET })],
  "search.parquet": [verlRow("searchR1_nq", "Who?", { target: ["Ada Lovelace", "Ada"] })],
  "sql.parquet": [verlRow("synsql", "How many?", "", { db_path: at("shop.sqlite"), gt_sql: "SELECT count(*) FROM t" })],
  "code.parquet": [verlRow("acecoder", "Double it.", "", { test_cases: ["assert f(2) == 4", "assert f(0) == 0"] })],
  "pixels.parquet": [{ ...verlRow("vstar", "<image>Colour?", ["red"]), images: [{ image: at("a.png") }] }],
}

beforeAll(async () => {
  await writeParquet(folder, files)
  writeFileSync(at("a.png"), png(112, 112))
  writeFileSync(at("stops"), "</python>")
  new DatabaseSync(at("shop.sqlite")).exec("CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3)")
  return () => rmSync(folder, { recursive: true })
}, 1_200_000)

const load = (tasks, value) => onPlatform(prepareJob(tasks, { own: { value, locate: () => "test" } }))
const play = async (name, scripts, settings) =>
  (
    await playPolicies(
      at(`${name}.parquet`),
      scripts.map((steps) => () => steps),
      settings,
    )
  ).flat()

it("evaluates from the command line, scores each data_source apart, and resumes only with the same flags", async () => {
  const { url } = await jsonApi(({ body: { messages } }) => {
    const [, printed] = /<result>\n(.*)/.exec(messages.at(-1).content) ?? []
    const content = printed ? `\\boxed{${printed}}` : `<python>print(${messages[0].content})</python> and on`
    return {
      choices: [{ message: { content }, finish_reason: "stop" }],
      usage: { prompt_tokens: 9, completion_tokens: 5 },
    }
  })
  const out = join(folderWith(), "run")
  const words = `eval train.parquet --held-out sums.parquet --held-out powers.parquet --out ${out}
    --engine openai --engine-url ${url} --model any --tool_type python_code --action_stop_tokens ./stops
    --max_turns=2 --max_obs_length 64 --enable_mtrl False --max_response_length 999 --set python_code.seconds=33`.split(
    /\s+/,
  )
  const run = (...more) => tiltyard([...words, ...more], { cwd: folder })

  const { splits } = await summaryOf(run("--reward_manager", "torl", "--json"))
  expect(splits.heldOut.sources).toMatchObject([
    { name: "powers", tasks: 2, mean: 0.5 },
    { name: "sums", tasks: 2, mean: 1 },
  ])
  expect(splits.train.sources).toMatchObject([{ name: "sums", tasks: 1, mean: 1 }])
  expect(readFileSync(join(out, "run.json"), "utf8")).not.toContain("seconds=33")

  const again = await run("--reward_manager", "torl", "--resume")
  expect(again.stdout).toMatch(/held-out rows +0\.75.*\n +powers +0\.50.* on 2 tasks\n +sums +1\.00/)
  const own = { value: { out, resume: true, reward_manager: "torl" }, locate: () => "test" }
  await expect(onPlatform(prepareJob(at("train.parquet"), { own, command: "eval" }))).rejects.toThrow(
    "was given heldOut, tool_type, set, max_turns",
  )
})

it("is one turn with veRL's own scorer, when no flag is given", async () => {
  const episodes = await play("gsm8k", [[{ answer: "#### 42" }], [{ answer: "42" }]])
  expect(episodes.map(({ reward }) => reward)).toEqual([1, 0])
})

it("takes a pattern of files, and serves a task file as its rowFormat", async () => {
  const { taskSet } = await load(at("*s.parquet"), { reward_manager: "torl" })
  expect(taskSet.tasks.map(({ row }) => row.data_source)).toEqual(["vstar", "powers", "powers", "sums", "sums"])

  const file = { dataset: at("train.parquet"), rowFormat: "verl", instruction: "{{prompt}}" }
  const policy = () => [{ answer: "\\boxed{42}" }]
  const [[episode]] = await playPolicies({ ...file, evaluators: [{ type: "torl" }] }, [policy])
  expect([episode.messages[0], episode.reward]).toEqual([{ role: "user", content: "6*7" }, 1])
})

it("runs max_turns actions, and no more", async () => {
  const steps = [...Array(3).fill({ action: "<python>print(1)</python>" }), { answer: "\\boxed{42}" }]
  const settings = { tool_type: "python_code", action_stop_tokens: "</python>", reward_manager: "torl" }
  const [[two], [three]] = await Promise.all(
    [2, 3].map((max_turns) => play("train", [steps], { ...settings, max_turns })),
  )
  expect([two.stop, observations(two).length, two.reward]).toEqual(["turn_limit", 2, -1])
  expect([three.stop, observations(three).length, three.reward]).toEqual(["answered", 3, 1])
})

const thought = (text) => `<think>So.</think>${text}`
const program = (body) => `${FENCE}python\ndef f(x): return ${body}\nprint(f(21))\n${FENCE}\n`
const crop = { name: "crop_image", arguments: { bbox_2d: [0, 0, 56, 56], target_image: 1 } }

it.for([
  {
    name: "search",
    settings: {
      tool_type: "search_retrieval",
      action_stop_tokens: "</search>,</answer>",
      reward_manager: "search_r1_qa_em",
    },
    action: "<search>who</search>",
    seen: "<information>Doc 1(Title: Notes) She wrote them.",
    answers: ["<answer>ada</answer>", "<answer>Babbage</answer>"],
  },
  {
    name: "sql",
    settings: { tool_type: "sql", action_stop_tokens: "</sql>", reward_manager: "sqlcoder" },
    action: thought("<sql>SELECT sum(a) + 100 FROM t</sql>"),
    seen: "106",
    answers: ["max(a)", "min(a)"].map((each) => thought(`<solution>SELECT ${each} FROM t</solution>`)),
  },
  {
    name: "code",
    settings: { tool_type: "python_code", action_stop_tokens: `${FENCE}output`, reward_manager: "acecoder" },
    action: `${program("2 * x")}${FENCE}output`,
    seen: "42",
    answers: [program("2 * x"), program("x + 2")],
  },
  {
    name: "pixels",
    settings: {
      tool_type: "pixel_reasoner",
      enable_mtrl: "True",
      max_obs_length: 8192,
      reward_manager: "pixel_reasoner",
    },
    action: `<tool_call>${JSON.stringify(crop)}</tool_call>`,
    seen: "Here is the cropped image",
    answers: ["\\boxed{red}", "\\boxed{blue}"],
  },
])(
  "joins the tool, the row and the reward of VerlTool's $name script",
  async ({ name, settings, action, seen, answers }) => {
    const { url } = await jsonApi(() => ({
      result: [[{ document: { contents: "Notes\nShe wrote them." }, score: 1 }]],
    }))
    const more = { ...(name === "search" && { set: `url=${url}/retrieve` }), max_turns: 2 }
    const engine = scripted([], { format: seeingFormat() })
    const scripts = answers.map((answer) => [{ action }, { answer }])
    const [right, wrong] = await play(name, scripts, { ...settings, ...more, engine })
    expect([right.fault, wrong.fault]).toEqual([null, null])
    expect(JSON.stringify(observations(right)[0])).toContain(seen)
    expect(right.reward).toBe(1)
    expect(wrong.reward).toBeLessThanOrEqual(0)
  },
)

it("scores with a custom_reward_function, which gets veRL's arguments", async () => {
  const code = `def score(data_source, solution_str, ground_truth, extra_info, bonus):
    return {"score": bonus * ((data_source, solution_str, extra_info["question"]) == ("sums", ground_truth, "6*7"))}`
  const path = join(folderWith({ "reward.py": code }), "reward.py")
  const custom_reward_function = { path, name: "score", reward_kwargs: { bonus: 0.75 } }
  const episodes = await play("train", [[{ answer: "42" }], [{ answer: "41" }]], { custom_reward_function })
  expect(episodes.map(({ reward }) => reward)).toEqual([0.75, 0])
})

it("keeps the references from the model's code, even when their folder is mounted", async (test) => {
  needs(test, "bubblewrap")
  writeFileSync(at("notes.txt"), "open to all")
  const code = `import glob, os
for path in sorted(glob.glob("${folder}/*")) + glob.glob("/proc/*/environ") + glob.glob("/proc/*/cmdline") + glob.glob("*"):
    try: data = open(path, "rb").read()
    except OSError: continue
    if b"open to all" in data or b"9021" b"0777" in data or b"2**3" in data: print("read", os.path.basename(path))`
  const settings = {
    ...{ tool_type: "python_code", action_stop_tokens: "</python>", reward_manager: "torl", sandbox: "bubblewrap" },
    ...{ heldOut: at("powers.parquet"), set: `sandbox.mounts=["${folder}"]` },
  }
  const [episode] = await play("secret", [[{ action: `<python>${code}</python>` }, { answer: "?" }]], settings)
  expect(readFileSync(at("secret.parquet"), "latin1")).toContain(SECRET)
  expect(observations(episode)[0].match(/read .*/g)).toEqual(["read notes.txt"])
  expect(JSON.stringify(episode.messages)).not.toContain(SECRET)
})

it("gives nothing for an answer that only a tool printed", async () => {
  const steps = [{ action: "<python>print(chr(92) + 'box' + 'ed{42}')</python>" }, { answer: "There." }]
  const [episode] = await play("train", [steps], {
    tool_type: "python_code",
    action_stop_tokens: "</python>",
    reward_manager: "torl",
  })
  expect([observations(episode)[0], episode.reward]).toEqual([expect.stringContaining("\\boxed{42}"), -1])
})

const TORL = { reward_manager: "torl" }

it.for([
  [{}, /naive cannot score this row.*"sums".*train\.parquet/s],
  [{ reward_manager: "tolr" }, /there is no "tolr".*"torl"/],
  [{ ...TORL, reward_kwargs: '{"typo": 1}' }, /reward_manager.*typo/],
  [{ ...TORL, custom_reward_function: "a.py" }, /torl would not call custom_reward_function/],
  [{ ...TORL, max_turns: 3 }, /max_turns needs a tool_type/],
  [{ ...TORL, tool_type: "pyton_code" }, /no built-in tool "pyton_code"/],
  [{ ...TORL, tool_type: "python_code", action_stop_tokens: "/no/such/file" }, /there is no file \/no\/such\/file/],
  [{ ...TORL, prompt_key: "question" }, /train\.parquet.*question.*missing/],
  [{ ...TORL, truncation: "right" }, /truncation needs max_prompt_length/],
  [{ ...TORL, filter_overlong_prompts: true }, /filter_overlong_prompts needs max_prompt_length/],
])("refuses the settings %j", async ([settings, message]) => {
  await expect(load(at("train.parquet"), settings)).rejects.toThrow(message)
})

it.for([
  [{ prompt: [{ role: "tool", content: "x" }] }, /role/],
  [{ prompt: "x" }, /prompt.*must be a list/],
  [{ reward_model: null }, /ground_truth is missing/],
  [{ audios: [{ audio: "a.wav" }] }, /it has audio/],
  [{ images: [at("a.png")] }, /prompt has 0 of <image>, and images has 1/],
  [{ ...verlRow("a", "<image>", "1"), images: [{ image: at("a.png"), max_pixels: 9 }] }, /`max_pixels`/],
  [{ ...verlRow("a", "<video>", "1"), videos: [{ video: "a.mp4" }] }, /Video files are not decoded/],
])("names the row that has %j", async ([change, message]) => {
  const [good] = files["train.parquet"]
  const rows = [good, { ...good, ...change }].map((row) => JSON.stringify(row)).join("\n")
  const loading = load(join(folderWith({ "rows.jsonl": rows }), "rows.jsonl"), TORL)
  await expect(loading).rejects.toThrow(message)
  await expect(loading).rejects.toThrow("rows.jsonl:2")
})

it("refuses those settings with a task file, on which they would have no effect", async () => {
  await expect(load("math", TORL)).rejects.toThrow("reward_manager is only for a veRL dataset")
})
