import { join } from "node:path"
import { describe, expect, it, vi } from "vitest"
import { loadTasks } from "../../../tasks/load.ts"
import { folderWith, onPlatform, processes } from "../../support/machine.ts"
import { playPolicies } from "../../support/recipes.ts"

vi.setConfig({ testTimeout: 180_000 })

function taskWith(source, evaluator = {}, more = {}, files = {}) {
  const task = { instruction: "Go.", evaluators: [{ type: "function", run: "score.py#check", ...evaluator }], ...more }
  return join(folderWith({ "score.py": source, "task.json": JSON.stringify(task), ...files }), "task.json")
}

/** One episode for each answer, side by side. */
async function play(source, answers, evaluator, more) {
  const dataset = answers.map((say) => ({ say, ...more?.row }))
  const file = taskWith(source, evaluator, { dataset, ...more?.task }, more?.files)
  const [episodes] = await playPolicies(file, [(_, { row }) => [...(more?.steps ?? []), { answer: row.say }]], {
    sandbox: "process",
  })
  return episodes
}

const rewardsOf = (episodes) => episodes.map(({ reward }) => reward)

describe("a Python function", () => {
  it("scores in each way that one in TypeScript can, and what cannot be the agent's doing is a fault", async () => {
    const source = `
import re, signal
class Unavailable(Exception): pass
def check(context):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    if context.answer == "down": raise Unavailable("the grader is down")
    if context.answer == "import": import not_installed
    return eval(context.answer)`
    const scored = [
      "True",
      "0.5",
      "(False, 'why')",
      "{'score': 1, 'reward': 3}",
      "None",
      "float('nan')",
      "1 / 0",
      "exit()",
      "__import__('made_up')",
    ]
    const faults = ["down", "import", "7", "re.match('a', 'a')"]
    const episodes = await play(source, [...scored, ...faults])
    expect(rewardsOf(episodes)).toEqual([1, 0.5, 0, 3, 0, 0, 0, 0, 0, null, null, null, null])
    expect(episodes[2].verdicts[0].reason).toBe("why")
    expect(episodes[6].verdicts[0].reason).toBe("threw: ZeroDivisionError: division by zero")
    expect(episodes[9].fault).toEqual({ by: "evaluator", message: "check: Unavailable: the grader is down" })
  })

  it("that hangs or crashes is scored, and takes only its own worker with it", async () => {
    const source = `
import os, re, time
def check(context):
    if context.answer == "hang": re.match("(a+)+b", "a" * 99)
    if context.answer == "crash": os.abort()
    time.sleep(0.2)
    return True`
    const answers = ["hang", "ok", "crash", "ok", "ok", "ok"]
    const before = new Set(processes().map(({ pid }) => pid))
    const episodes = await play(source, answers, { seconds: 4, workers: 2, failureReward: -1 })
    expect(rewardsOf(episodes)).toEqual([-1, 1, -1, 1, 1, 1])
    expect(episodes.flatMap(({ retried }) => retried)).toEqual([])
    const left = processes().filter(
      ({ pid, parent, command }) => parent === process.pid && !before.has(pid) && command.includes("files.worker"),
    )
    expect(left).toEqual([])
  })

  it("is a fault when its file no longer loads, or when it fails as a hook", async () => {
    const loadsOnce = `
import os
os.mkdir(__file__ + ".loaded")
def check(context): return True`
    await expect(play(loadsOnce, ["x"])).rejects.toThrow(/of the evaluator.*score.py:3: FileExistsError/s)
    const source =
      "import os\ndef check(context): return True\ndef seed(context): context.row['say'] == 'x' and os._exit(3)"
    const episodes = await play(
      source,
      ["x", "y", "z"],
      {},
      { task: { hooks: { prepare: { function: "score.py#seed" } } } },
    )
    expect(rewardsOf(episodes)).toEqual([null, 1, 1])
    expect(episodes[0].fault).toMatchObject({
      by: "environment",
      message: expect.stringMatching(/prepare hook.*code 3/),
    })
  })

  it("is not blamed for a worker that ended while idle", async () => {
    const source = `
import os, pathlib
def check(context):
    pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
    return True, str(os.getpid())`
    const hooks = { prepare: { run: ["sh", "-c", '[ ! -e "$0/pid" ] || kill -9 $(cat "$0/pid")', "{{taskdir}}"] } }
    const file = taskWith(source, {}, { hooks })
    const say = () => [{ answer: "x" }]
    const episodes = (await playPolicies(file, [say, say], { sandbox: "process" })).flat()
    expect(rewardsOf(episodes)).toEqual([1, 1])
    expect(episodes[1].verdicts[0].reason).not.toBe(episodes[0].verdicts[0].reason)
  })

  it.each(["", "async "])(
    "that is %sdef acts in the sandbox, calls tools and shares the state with hooks",
    async (kind) => {
      const wait = kind && "await "
      const source = `
${kind}def seed(context, word):
    context.state["word"] = word
    ${wait}context.write_files({"a.txt": word, "b.bin": b"\\xff"})

${kind}def check(context, times):
    said = ${wait}context.exec(["cat", "a.txt", "-"], input="!")
    size = ${wait}context.exec(["wc", "-c", "b.bin"])
    echoed = ${wait}context.call_tool("echo", {"text": context.state["word"]})
    try: ${wait}context.write_files({"../out": ""})
    except RuntimeError as error: refused = str(error)
    seen = [said.stdout, size.stdout.split()[0], echoed.text, ${wait}context.read_file("none"), context.state["heard"], context.row["say"], times]
    return True, repr(seen) + refused`
      const echo = `export default { name: "echo", description: "", run: ({ text }, { state }) => { state.heard = state.word; state.big = 1n; return text } }`
      const task = {
        sandbox: {},
        mcpServers: { echo: { file: "echo.mjs" } },
        hooks: { prepare: { function: "score.py#seed", arguments: { word: "{{say}}" } } },
      }
      const more = { task, files: { "echo.mjs": echo }, steps: [{ tool: "echo", arguments: { text: "x" } }] }
      const [{ verdicts }] = await play(source, ["owl"], { arguments: { times: 2 } }, more)
      expect(verdicts[0].reason).toBe(
        "['owl!', '1', 'owl', None, 'owl', 'owl', 2]../out is not a path inside the work folder.",
      )
    },
  )

  it("may be veRL's compute_score, which sees only what the policy wrote", async () => {
    const source = `
def compute_score(data_source, solution_str, ground_truth, extra_info=None, bonus=0):
    assert (data_source, extra_info) == ("birds", {"index": 3, "num_turns": 4})
    if "dict" in solution_str: return {"score": -0.5, "acc": True, "pred": "x"}
    return 1 + bonus if ground_truth in solution_str else -1.0`
    const row = { data_source: "birds", reward_model: { ground_truth: "owl" }, extra_info: { index: 3 } }
    const files = { "tell.mjs": `export default { name: "tell", description: "", run: () => "owl" }` }
    const more = {
      row,
      files,
      task: { mcpServers: { tell: { file: "tell.mjs" } } },
      steps: [{ tool: "tell", arguments: {} }],
    }
    const episodes = await play(
      source,
      ["an owl", "a crow", "dict"],
      { run: "score.py", arguments: { bonus: 0.5 } },
      more,
    )
    expect(episodes.map(({ reward, correctness }) => [reward, correctness])).toEqual([
      [1.5, 1],
      [-1, 0],
      [-0.5, 1],
    ])
  })

  it.each([
    [
      "def chek(context): pass",
      {},
      /task.json:1: evaluators\[0\].run: .*score.py has no function "check". Did you mean "chek"/,
    ],
    ["\nimport not_installed", {}, /score.py:2: ModuleNotFoundError: No module named 'not_installed'/],
    ["def check(:", {}, /score.py:1: SyntaxError/],
    [
      "\n\ndef check(answer, truth): pass",
      {},
      /score.py:3: it is called as check\(context\): missing a required argument: 'truth'/,
    ],
    ["", { python: "./no-python" }, /no-python cannot be started/],
    ["", { run: "other.py#check" }, /other.py: no such file/],
  ])("is refused at load: %s %j", async (source, evaluator, message) => {
    const loading = onPlatform(loadTasks(taskWith(source, evaluator)))
    await expect(loading).rejects.toMatchObject({ _tag: "BadInput", message: expect.stringMatching(message) })
  })
})
