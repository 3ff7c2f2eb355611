/** What the reader of each page is taken to have: the files and variables that its samples name and do not show. */
import { cpSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { parquetWriteBuffer } from "hyparquet-writer"
import { gsm8k, root } from "../support/machine.ts"
import { verlRow } from "../support/parquet-rows.ts"
import { stdio } from "../support/universe.ts"
import { blocksOf } from "./blocks.ts"

const lines = (...rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("")
const ours = (path) => readFileSync(join(root, path))
const copyOf = (path) => (to) => cpSync(join(root, path), to, { recursive: true })
const sample = (recipe, file) => JSON.parse(String(ours(`tasks/recipes/${recipe}/sample/${file}`)).split("\n")[0])
const columns = (row) => Object.entries(row).map(([name, value]) => ({ name, data: [value] }))
const parquet = (row) => Buffer.from(parquetWriteBuffer({ columnData: columns(row) }))
const shop = (to) => new DatabaseSync(to).exec("CREATE TABLE orders (id, status); INSERT INTO orders VALUES (7, 'new')")

const archive = blocksOf("README.md").find(({ file }) => file === "archive.yaml").code
const sum = (question) => parquet(verlRow("openai/gsm8k", question, "2"))
const chain = { func: "raw", op: "=", value: "x" }
const universe = {
  "server_list.json": JSON.stringify({ weather: { stdio: stdio("memory") }, date: { stdio: stdio("memory") } }),
  "weather_1.json": JSON.stringify({ question: "Rain?", mcp_servers: [{ name: "weather" }], evaluators: [chain] }),
  "train.json": JSON.stringify([{ instruction: "Rain?", mcp_servers: [{ name: "date" }], evaluators: [chain] }]),
  "rollout.yaml": "{ agent_mode: react_train, max_iterations: 2 }",
}

const VERIFIED = `dataset: row.jsonl
instruction: Go.
files: { shop.sql: "CREATE TABLE orders (id, status)" }
hooks: { prepare: { run: [python3, -c, "import sqlite3; sqlite3.connect('shop.db').execute(open('shop.sql').read())"] } }
evaluators: [{ type: database, file: shop.db, verifier: "{{verifier}}" }]
`

const ENGINE_IN_PYTHON = `import os
from tokenizers import Tokenizer
tokenizer, my_version = Tokenizer.from_file(os.environ["MANUAL_MODELS"] + "/text/tokenizer.json"), 0
async def my_engine(prompt, most, stops): return [stops[0]], [-0.5]`

const BASE_TOOL = `from .base import BaseTool, register_tool
@register_tool
class Mine(BaseTool):
    tool_type = "my_tool"`

/** What every reader has. */
export const FILES = {
  "archive.yaml": archive,
  "tasks.yaml": `${archive}heldOut: [{ file: a.txt }]\n`,
}

/** The one row of a sample that names no dataset. Any other of its fields holds "7". */
export const ROW = {
  db_id: "shop",
  query: "SELECT 1",
  tests: "def test_leap_year(): pass",
  photo: "a.png",
  frames: ["a.png", "a.png"],
}

/**
 * `files` may hold a function that makes one. `names` are those of the page's TypeScript and Python files, in order, with
 * `null` for a program to run after `given`. `uses` is a command that uses the files which the page's own commands do not.
 * `lacks` matches samples that need what no test has: those are read, and not run.
 */
export const READERS = {
  "docs/agent-endpoint.md": {
    names: [null],
    given: "import os",
    replace: ['model="Qwen/Qwen3-1.7B"', 'max_tokens=8, model=os.environ["MANUAL_MODELS"] + "/text"'],
  },
  "docs/browser.md": { lacks: /localhost:8888/ },
  "docs/code-tools.md": { lacks: /\/opt\/venv/ },
  "docs/containers.md": { files: { "env/Dockerfile": "FROM scratch" }, lacks: /image:|dockerfile:/ },
  "docs/dashboard.md": { files: { runs: copyOf("test/stored") } },
  "docs/engines.md": { env: { MODEL: "Qwen/Qwen3-1.7B" } },
  "docs/evaluators/database.md": {
    files: { "shop.db": shop, "task.yaml": VERIFIED },
    lacks: /shop\.db/,
    names: ["verifier.py"],
    uses: `echo "sandbox: {}" >>task.yaml; jq -Rs '{ verifier: . }' verifier.py >row.jsonl; tiltyard eval ./task.yaml`,
  },
  "docs/evaluators/function.md": { names: ["score.py", "score.ts"] },
  "docs/evaluators/judge.md": {
    files: { "task.yaml": "{ instruction: Go., evaluators: [{ type: judge, question: Which?, equals: a }] }" },
    env: { JUDGE_MODEL: "judge", OPENAI_API_KEY: "none" },
    lacks: /type: judge/,
  },
  "docs/evaluators/sql.md": { files: { "db/shop.sqlite": shop } },
  "docs/evaluators/suite.md": { lacks: /pytest/ },
  "docs/evaluators/tool.md": { lacks: /get_order/ },
  "docs/evaluators/verltool.md": {
    replace: ["evaluators:", "dataset: [{ reward_model: { ground_truth: '7' } }]\nevaluators:"],
  },
  "docs/from-mcp-universe.md": { files: universe },
  "docs/images.md": { files: { "a.png": ours("tasks/recipes/vision/sample/images/0.png") }, lacks: /^run:/ },
  "docs/library.md": {
    names: [null, null],
    given: `const engine = (await import(${JSON.stringify(join(root, "test/support/scripted.ts"))})).scripted(["hi"])`,
    replace: [
      "steps: 50",
      "steps: 1, groups: 1, groupSize: 2, sampling: { maxTokens: 8 }, model: process.env.MANUAL_MODELS + '/text'",
    ],
  },
  "docs/mcp-interface.md": { files: universe },
  "docs/mcp-universe.md": {
    files: {
      ...universe,
      "tasks/weather_1.json": universe["weather_1.json"],
    },
    names: ["operators.py", "operators.ts"],
    uses: "tiltyard prepare train.json --servers server_list.json --operators operators.ts --engine openai",
  },
  "docs/media-tools.md": { files: { "7": "" }, lacks: /audio_crop/ },
  "docs/parquet.md": {
    files: Object.fromEntries(
      ["train", "test", "math500_test", "aime24_test"].map((name) => [`${name}.parquet`, sum(`${name}: 1 + 1?`)]),
    ),
  },
  "docs/recipes.md": { files: { "test.jsonl": lines(sample("math", "problems.jsonl")) } },
  "docs/recipes/apps.md": { files: { outputs: copyOf("tasks/recipes/apps/sample") } },
  "docs/recipes/browser.md": {
    files: {
      "wikiQA/test.parquet": parquet({
        ...sample("browser", "questions.jsonl"),
        site: join(root, "tasks/recipes/browser/sample/site"),
      }),
    },
  },
  "docs/recipes/code.md": { files: { "HumanEval.jsonl": lines(sample("code", "problems.jsonl")) } },
  "docs/recipes/math.md": { files: { "test500.jsonl": lines(sample("math", "problems.jsonl")) } },
  "docs/recipes/research.md": { files: { "gaia_test.parquet": parquet({ question: "Where?", answer: "Here" }) } },
  "docs/recipes/search.md": {
    files: {
      "corpus.jsonl": ours("tasks/recipes/search/sample/passages.jsonl"),
      "questions.jsonl": lines({ question: "Who built it?", golden_answers: ["Maren Tovik"] }),
    },
  },
  "docs/recipes/sql.md": {
    files: {
      "omnisql/data": copyOf("tasks/recipes/sql/sample/db"),
      "spider/database": copyOf("tasks/recipes/sql/sample/db"),
      "spider/dev.json": JSON.stringify([sample("sql", "questions.jsonl")]),
    },
  },
  "docs/recipes/vision.md": {
    files: {
      images: copyOf("tasks/recipes/vision/sample/images"),
      "questions.jsonl": lines(sample("vision", "questions.jsonl")),
    },
  },
  "docs/remote-code.md": { lacks: /runner:8080/ },
  "docs/rows.md": {
    files: {
      "data/train-0.parquet": parquet({ problem: "1 + 1?", answer: "2" }),
      "extra.csv": "problem,answer\n1 + 2?,3",
      "test.jsonl": lines({ problem: "1 + 3?", answer: "4" }),
      "asked.csv": "id,question\n1,Why?",
      "answers.csv": "id,answer\n1,So.",
      "joined.yaml": `{ dataset: asked.csv, rowFormat: rows.ts#joined, instruction: "{{question}}", evaluators: [{ type: answer, equals: "{{answer}}" }], solution: [{ answer: So. }] }`,
    },
    replace: [/hf:\/\/\S+/, "test.jsonl"],
    names: ["rows.ts"],
    uses: "tiltyard check joined.yaml",
  },
  "docs/sandboxes.md": { files: { "data/a.txt": "" } },
  "docs/search-tools.md": {
    files: { pages: copyOf("tasks/recipes/browser/sample/site"), "passages.jsonl.gz": lines({ contents: "Owls." }) },
    env: { SERPER_API_KEY: "none" },
    lacks: /cacheFolder/,
  },
  "docs/service.md": { names: [null], given: ENGINE_IN_PYTHON, env: { TILTYARD_URL: "http://127.0.0.1:8700" } },
  "docs/sql.md": { files: { "databases/shop.sqlite": shop } },
  "docs/tasks.md": {
    files: {
      "rows.jsonl": lines(..."abcde".split("").map((name) => ({ file: name }))),
      "hooks.mjs": "export const seed = () => {}",
      examples: copyOf("examples"),
    },
    env: { API_KEY: "none", TOKEN: "none" },
    replace: ["/path/to/gsm8k", gsm8k],
    lacks: /example\.com|redis/,
    names: ["task.ts"],
    uses: "tiltyard check task.ts",
  },
  // test/long/trl.test.ts runs such a script.
  "docs/trl.md": { lacks: /reward_funcs/ },
  "docs/tutorial.md": {
    replace: [
      "tiltyard play memory.yaml",
      `grep -o 'create_relations {.*' "${join(root, "docs/tutorial.md")}" | $& | grep 'Reward 1'`,
    ],
  },
  "docs/writing-tools.md": {
    files: {
      "tally.py": ours("examples/tools/tally.py"),
      "verl_tool/servers/tools/my_tool.py": BASE_TOOL,
      ".venv/bin/python": '#!/bin/sh\nexec python3 "$@"',
    },
    names: ["shout.ts", "shout.py"],
    uses: `tiltyard try shout.ts --arguments '{"text": "hi"}' | grep HI!`,
  },
}
