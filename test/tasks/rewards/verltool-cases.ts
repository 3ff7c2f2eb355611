/** Transcripts with the rewards that they earn. test/long/verltool-rewards.test.ts gives the same to VerlTool's managers. */
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { Engine, makeTasks } from "../../../core/index.ts"
import { makePeers } from "../../../core/rollout/peers.ts"
import { makeRollout } from "../../../core/rollout/rollout.ts"
import { Settings } from "../../../core/run/settings.ts"
import { openPool } from "../../../runtimes/jobs.ts"
import { evaluatorKinds } from "../../../tasks/rewards/index.ts"
import { saying } from "../../support/actions.ts"
import { folderWith, onPlatform } from "../../support/machine.ts"
import { sampling } from "../../support/scripted.ts"

export const PROMPT = "Give the result in <answer>18</answer>."

/** A turn is its text, or an action with its observation and whether it was valid. One that ends on an action is unfinished. */
export const ran = (observation = "\n7\n", before = "") => [`${before}<python>print(7)</python>`, observation, true]
const INVALID = ["print(</python>", "", false]
export const THOUGHT = "<think>so</think>"
const ALL_PENALTIES = Object.fromEntries(
  ["format_think", "format_answer", "valid_action", "unfinished_traj", "no_tool_interact", "code_exec"].map((name) => [
    `add_${name}_penalty`,
    true,
  ]),
)

export const truth = (ground_truth, more = {}) => ({ reward_model: { ground_truth }, ...more })
const from = (data_source, reference) => truth(reference, { data_source })
export const PETS = { extra_info: { db_path: "pets.db", gt_sql: "SELECT name FROM pets ORDER BY age" } }
const DOUBLING = JSON.stringify({ inputs: ["0\n", "2\n"], outputs: ["0\n", "4\n"] })
export const CODE = { extra_info: { inputs_outputs: DOUBLING } }
export const program = (factor) => `\`\`\`python\nprint(int(input()) * ${factor})\n\`\`\``
const asking = (say) =>
  truth("", { extra_info: { validation_calls: [{ server: "it", name: "echo", arguments: { say } }] } })
const query = (before) => [`${before}<sql>SELECT 1</sql>`, "1", true]
const SOLVED = "<solution>SELECT name FROM pets ORDER BY name</solution>"
export const stop = (answer) => [`${THOUGHT}\`\`\`stop [${answer}]\`\`\``, "", true]
export const box = (answer) => `So \\boxed{${answer}}.`

/** The evaluator, the row, the turns, the reward, and VerlTool's where that differs. */
const LONE = [
  ["torl", truth("1/2"), [ran(), box("0.5")], 1],
  ["torl", truth("Paris"), [box("paris")], 1],
  ["torl", truth("7"), [`${box(7)} No: ${box(8)}`], -1],
  ["torl", truth("7"), ["7"], -1],
  ["torl", truth("\\text{Evelyn}"), [box("evelyn")], 1, -1],
  ["torl", truth("7"), [ran(box(7)), "Done."], -1, 1],
  ["torl", truth("7"), [`${box(7)} or \\boxed{8`], -1, 1],
  [{ type: "torl", ...ALL_PENALTIES }, truth("7"), [ran("7", THOUGHT), `<answer>${box(7)}</answer>`], 1],
  [{ type: "torl", ...ALL_PENALTIES }, truth("7"), [INVALID], -2.75],
  [{ type: "torl", add_code_exec_penalty: true }, truth("7"), [ran("Execution timed out"), box(7)], 0.75],
  [{ type: "torl", add_code_exec_penalty: true }, truth("7"), [ran("Traceback (most recent"), box(7)], 0.75, 1],
  [{ type: "torl", add_code_exec_penalty: true }, truth("7"), [`Execution timed out ${box(7)}`], 1, 0.75],
  ["mt_torl", truth("7"), [ran(), ran("NameError: x"), box(7)], 1],
  [{ type: "mt_torl", turn_reward_weight: "1.0" }, truth("7"), [ran(), ran("NameError: x"), INVALID, box(7)], 1.2],
  ["deepsearch", truth(["a", "b"]), [ran(), box("B")], 1.1],
  ["deepsearch", truth(["a", "b"]), [INVALID, box("c")], 0],
  ["deepsearch", truth("Paris"), [box("Pairs")], 0],
  ["deepsearch", truth(["New York", "0.5"]), [box("1/2")], 1],
  ["deepsearch", truth("New York"), [box("\\text{New\\ York}")], 1, 0],
  [{ type: "deepsearch", add_format_penalty: true }, truth("a"), [ran(), box("a")], -0.9, 1.1],
  ["search_r1_qa_em", truth({ target: ["x", "The Nile"] }), ["<answer>no</answer><answer> nile! </answer>"], 1],
  ["search_r1_qa_em", truth("Nile"), ["<answer>the Nile river</answer>"], 0],
  ["search_r1_qa_em", truth("Nile"), ["<answer>Nile</answer>".repeat(11)], 0.25],
  [{ type: "search_r1_qa_em", format_score: 0.25, score: 2 }, truth("a b"), ["<answer>c</answer>"], 0.25],
  [{ type: "search_r1_qa_em", format_score: 0.25, score: 2 }, truth("a b"), ["<answer>b</answer>"], 2],
  ["search_r1_qa_em", truth("18"), ["I cannot say."], 0, 1],
  ["search_r1_qa_em", truth("The"), ["<answer></answer>"], 0, 1],
  ["sqlcoder", PETS, [query(THOUGHT), SOLVED], 1],
  ["sqlcoder", PETS, [query(""), SOLVED], -1],
  ["sqlcoder", PETS, [query(THOUGHT), "Done."], -1],
  ["sqlcoder", PETS, ["<solution>SELECT age FROM pets</solution>"], 0],
  ["acecoder", CODE, [program(3) + program(2)], 1],
  ["acecoder", CODE, [`${program(3)}<think>${program(2)}</think>`], -1],
  [{ type: "acecoder", binary: false }, CODE, [program(3)], 0.5],
  [{ type: "acecoder", add_no_tool_interact_penalty: true }, CODE, ["No."], -2],
  ["gsm8k_code", truth("1200"), ["<answer>$1,200.00 for 3</answer><answer>5</answer>"], 1],
  ["gsm8k_code", truth("12"), [box(13)], 0.1],
  ["gsm8k_code", truth("12"), ["12"], 0],
  ["gsm8k_code", truth("0"), ["<answer>$ $</answer>"], 0.1],
  ["gsm8k_code", truth("12"), ["<answer></answer>"], 0, 0.1],
  [{ type: "gsm8k_code", turn_reward_weight: 1, correct_reward: 2 }, truth("12"), [ran(), box(12)], 2.35],
  ["mcp_static", truth("18"), ['<answer>{"result": 18.00001, "of": 3}</answer>'], 1],
  ["mcp_static", truth("18"), ["From 3 it is 18."], 1],
  ["mcp_static", truth("Paris"), ["<answer> PARIS. </answer>"], 1],
  ["mcp_static", truth("18"), ["<answer>180</answer>"], 0, 1],
  ["mcp_static", truth("Paris"), ["<answer>Rome or Paris</answer>"], 0, 1],
  ["mcp_static", truth("1234"), ["<answer>1,234</answer>"], 1, 0],
  ["mcp_static", truth("7"), [ran(), "Done."], 0, 1],
  ["mcp_dynamic", asking("It is 21.5"), ["<answer>21.5</answer>"], 1],
  ["mcp_dynamic", asking("It is 21.5"), ["<answer>21</answer>"], 0],
  ["mcp_dynamic", asking("Event: Gale Watch\nArea: sea"), ["<answer>A gale watch.</answer>"], 1],
  ["mcp_dynamic", asking("No active alerts here."), ["<answer>There are no alerts</answer>"], 1],
  ["mcp_dynamic", truth("4"), ["<answer>4</answer>"], 1],
  ["mcp_universe_eval", truth("Oslo"), ['<answer>{"answer": "Oslo"}</answer>'], 1],
  ["mcp_universe_eval", truth("Oslo"), ["oslo"], 0],
  ["naive", from("openai/gsm8k", "1200"), ["#### 3\n#### 1,200"], 1],
  ["naive", from("openai/gsm8k", "12"), [`#### 12 ${"x".repeat(300)}`], 0],
  ["naive", from("lighteval/MATH", "\\frac{1}{2}"), [box("\\dfrac12")], 1],
  ["naive", from("lighteval/MATH", "\\frac{1}{4}"), [box("0.25")], 1, 0],
  ["naive", from("math_dapo", "34"), ["Answer: 3\nAnswer: $34$"], 1],
  // veRL 0.9.1 takes the box too. VerlTool holds an older one.
  ["naive", from("aime24", "34"), [box(34)], 1, -1],
  ["naive", from("math_dapo", "34"), [`${box(34)}\nAnswer: 35`], -1],
  ["naive", from("numina_cn_k12", "2"), [box(2)], 1],
  ["naive", from("hiyouga/geometry3k", "2"), [THOUGHT + box(2)], 1],
  ["naive", from("hiyouga/geometry3k", "2"), [box(2)], 0.9],
  ["naive", from("hiyouga/geometry3k", "2"), [THOUGHT + box(3)], 0.1],
  ["naive", from("searchR1_nq", { target: ["Nile"] }), ["<answer>the nile</answer>"], 1],
  ["naive", from("taco", DOUBLING), [program(3)], 0.5],
  ["simpletir", from("openai/gsm8k", "12"), [ran(), "#### 12"], 1],
  ["simpletir", from("openai/gsm8k", "12"), [ran("#### 12"), "Done."], 0, 1],
  ["pixel_reasoner", truth(["A", "\\boxed{B}"]), [ran(), ran(), ran(), box("b")], 0.9],
  ["pixel_reasoner", truth("5"), ["The answer is 5"], 0, 1],
  ["audio", truth("A dog"), [ran("It failed"), box("a dog")], 1.25],
  ["audio", truth("A dog"), [box("o")], -0.15, 0.85],
  ["audio", truth("dog"), [`No error. ${box("dog")}`], 0.85, 0.75],
]

const asCase = ([evaluator, row, turns, reward, theirs = reward], group) => ({
  ...{ evaluator: typeof evaluator === "string" ? { type: evaluator } : evaluator },
  ...{ row, turns, reward, theirs, group },
})

export const casesOf = (list, name = "") => list.map((each, at) => asCase(each, `${name}${at}`))

/** One of five makes a valid call. */
const groupFor = (type, rewards) =>
  [[ran(), box("a")], [box("a")], [INVALID, box("a")], [box("b")], [box("b")]].map((turns, at) =>
    asCase([type, truth("a"), turns, ...[rewards[at]].flat()], type),
  )

export const CASES = [
  ...casesOf(LONE),
  ...groupFor("pixel_reasoner", [1.05, 1, 1, 0, 0]),
  ...groupFor("audio", [0.95, 0.95, [0.85, 0.95], -0.05, -0.05]),
]

/** VerlTool's manager for these needs mini_webarena. */
export const WIKI = casesOf(
  [
    ["wikiRL", truth(["Ada King"]), [stop("'ada king'")], 1.5],
    ["wikiRL", truth(["he didn't"]), [stop("he did")], 0.5 + (0.7 * 6 - 0.1 * 3) / 9 + 0.3 * 0.8],
    ["wikiRL", truth(["Ada King"]), [["```click [1]```", "A page", true], stop("King")], 0.75],
    [
      "wikiRL",
      truth(["Ada King"]),
      [["```click [1]```", "```stop [Ada King]```", true], `So ${THOUGHT}`],
      0.125,
      1.125,
    ],
  ],
  "wiki",
)

/** These need packages that VerlTool does not ship, or an option that it lacks. */
export const OURS_ALONE = casesOf(
  [
    ["acecoder", { extra_info: { test_cases: ["assert f(1) == 2"] } }, ["```python\nf = lambda n: n + 1\n```"], 1],
    ["mcp_universe_eval", { extra_info: { task: "city.json" } }, ['<answer>{"city": "Oslo", "size": 2}</answer>'], 0.5],
    [{ type: "torl", equals: "8" }, truth("7"), [box(8)], 1],
  ],
  "ours",
)

export function caseFolder() {
  const evaluators = [
    { func: "json -> get(city)", op: "=", value: "Oslo" },
    { func: "json -> get(size)", op: ">", value: 5 },
  ]
  const folder = folderWith({ "city.json": JSON.stringify({ question: "Which?", evaluators }) })
  const database = new DatabaseSync(join(folder, "pets.db"))
  database.exec("CREATE TABLE pets (name, age); INSERT INTO pets VALUES ('Rex', 1), ('Bo', 2);")
  database.close()
  return folder
}

/** It answers each action as the row's turns say. */
const scriptedTool = {
  Options: z.looseObject({}),
  open: () =>
    Effect.succeed({
      syntax: { usage: "", stops: ["</python>", "</sql>", "]```"], accepts: () => Effect.succeed(true) },
      start: ({ lease }) =>
        Effect.succeed({
          tools: [{ name: "echo", description: "", parameters: {}, call: ({ say }) => Effect.succeed({ text: say }) }],
          act(_, { turns_left }) {
            const [, observation, valid] = lease().task.row.turns.at(-1 - turns_left)
            return Effect.succeed({ observation, valid, done: false })
          },
        }),
    }),
}

export const tasksOf = (cases, folder, split = "dataset") =>
  makeTasks(
    {
      dataset: [{ evaluator: { type: "answer", equals: "a" }, limit: 1, prompt: PROMPT }],
      [split]: cases.map(({ evaluator, row, turns = [""] }) => ({
        prompt: PROMPT,
        ...row,
        evaluator,
        turns,
        limit: turns.length,
      })),
      instruction: "{{prompt}}",
      mcpServers: { it: { builtin: "scripted" } },
      actions: { lastTurn: "act" },
      limits: { turns: "{{limit}}" },
      evaluators: ["{{evaluator}}"],
    },
    { folder, evaluators: evaluatorKinds, builtins: { scripted: scriptedTool } },
  )

/** Gives an episode for each. */
export const playCases = (cases, folder, split = "dataset") =>
  onPlatform(
    Effect.gen(function* () {
      const taskSet = yield* tasksOf(cases, folder, split)
      const services = Context.add(yield* openPool({ taskSet, settings: Settings.parse({}) }, 4), Engine, saying([]))
      const { playAll } = yield* Effect.provideContext(makeRollout({ faults: { retries: 0 } }), services)
      const peers = new Map(
        [...Map.groupBy(cases, ({ group }) => group)].map(([name, all]) => [name, makePeers(all.length)]),
      )
      const requests = [...taskSet.tasks].slice(-cases.length).map((task, at) => ({
        ...{
          id: task.id,
          task,
          group: cases[at].group,
          step: 0,
          seed: 0,
          sampling: { ...sampling, maxTokens: 100_000 },
        },
        peer: peers.get(cases[at].group).join(),
        engine: () => saying(cases[at].turns.map((turn) => [turn].flat()[0])),
      }))
      return yield* playAll(requests)
    }),
  )
