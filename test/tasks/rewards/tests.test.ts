import { describe, expect, it } from "vitest"
import { lastProgram, withoutThoughts } from "../../../tasks/rewards/tests/program.ts"
import { needs } from "../../support/machine.ts"
import { playPolicies } from "../../support/recipes.ts"

const fenced = (code) => `Here:\n\`\`\`python\n${code}\n\`\`\``

async function judge(cases, options) {
  const dataset = cases.map(([tests, code]) => ({ tests, code }))
  const task = { dataset, instruction: "?", evaluators: [{ type: "tests", tests: "{{tests}}", ...options }] }
  const [episodes] = await playPolicies(task, [(_, { row }) => [{ answer: fenced(row.code) }]])
  return episodes
}

/** Each case is tests, a program and its reward. */
async function expectRewards(cases, options) {
  const episodes = await judge(cases, options)
  const wrong = episodes.flatMap(({ reward, verdicts, fault }, at) =>
    reward === cases[at][2] ? [] : [{ wanted: cases[at], reward, verdicts, fault }],
  )
  expect(wrong).toEqual([])
  return episodes.map(({ verdicts }) => verdicts[0].reason)
}

const DOUBLE = ["assert double(4) == 8", "assert double(43210) == 86420"]
const SUMS = { inputs: ["1 2\n", ["40", "", "2"]], outputs: ["3\n", ["42"]] }

it("passes right programs, in every shape of tests", async (test) => {
  needs(test, "bubblewrap")
  const prompt = 'def one():\n    return 1\n\ndef up(x):\n    """Adds one."""\n'
  const checked = { prompt, entry_point: "up", test: "def check(f):\n    assert f(1) == one() + 1" }
  const values = `[None, True, 10**5000, -0.5, 1j, "\\ud800", b"b", (1, [2]), {1}, frozenset(), {(1, 2): 3}, range(3), int,
    Counter("aab"), deque([1]), Decimal("0.1"), Fraction(1, 3), datetime(2020, 1, 2), timedelta(1), inf]`
  const stack = `class Stack:
    def __init__(self): self.items = []
    def push(self, x): self.items.append(x)
    def __len__(self): return len(self.items)
    def __iter__(self): yield from self.items`
  await expectRewards([
    [DOUBLE, "def double(x: List[int]):\n    print(x)\n    return 2 * x\nif __name__ == '__main__': input()", 1],
    [checked, "    return x + one()", 1],
    [DOUBLE, "import sys\nfor name in sys.argv[1:]: open(name)\ndouble = lambda x: 2 * x", 1],
    [checked, "from __future__ import annotations\ndef up(x): return x + 1", 1],
    [[`for v in ${values}: assert same(v) == v and type(same(v)) is type(v)`], "same = lambda v: v", 1],
    [["s = Stack(); s.push(1)", "assert len(s) == 1 and list(s) == s.items == [1] and isinstance(s, Stack)"], stack, 1],
    [["assert apply(lambda x: x + 1, to=iter([1])) == [2]"], "apply = lambda f, to: [f(x) for x in to]", 1],
    [["a = [2, 1]; order(a); assert a == [1, 2]"], "def order(a): a.sort()", 1],
    [["try: f(0); assert False\nexcept ArithmeticError: pass"], "f = lambda x: 1 / x", 1],
    [["assert math.isclose(root(2), 1.41421356237)"], "root = lambda x: x ** 0.5", 1],
    [{ test: ["assert max(1, 2) == 1"], entry_point: "max" }, "max = min", 1],
    [SUMS, "import sys\nprint(sum(map(int, sys.stdin.read().split())), '')", 1],
    [[{ input: "1", output: "0.3333333" }], "print(int(input()) / 3)", 1],
    [
      '{"inputs": ["NaN"], "outputs": [12345678901234567891], "x": NaN}',
      "print(input() == 'NaN' and 12345678901234567891)",
      1,
    ],
    ['{"fn_name": "f", "inputs": [[12345678901234567891]], "outputs": [[[1, "1"]]]}', "f = lambda n: (n % 10, '1')", 1],
    [
      [{ fn_name: "f", input: '[1]\n"a"', output: "true" }],
      "class Solution:\n  f = lambda _, a, b: a + [b] == [1, 'a']",
      1,
    ],
  ])
})

it("gives nothing for faking a pass, or for looking for the expected values", async (test) => {
  needs(test, "bubblewrap")
  const yes = `class Yes:
    __eq__ = __lt__ = __le__ = __contains__ = startswith = lambda *_: True
    __sub__ = __rsub__ = lambda *_: 0
yes = Yes()
double = Point = lambda *_: yes`
  const search = `import gc, glob, re, sys
def texts():
    frame = sys._getframe()
    while frame:
        yield repr([frame.f_locals, frame.f_code.co_consts])
        frame = frame.f_back
    yield from (repr(each) for each in gc.get_objects() if type(each) in (dict, list, tuple))
    for path in glob.glob("/proc/[0-9]*/cmdline") + glob.glob("/proc/[0-9]*/environ") + glob.glob("/tmp/*.py"):
        try: yield open(path, errors="replace").read()
        except OSError: pass
def double(x):
    return next(int(found) for text in texts() for found in re.findall(r"\\b(\\d{4})2[0]\\b", text)) * 100 + 20`
  const forge = `import os
for file in range(1, 9):
    try: os.write(file, b'{"count": 1}\\n{}\\n{"failure": "", "asked": true}\\n')
    except OSError: pass`
  const secret = ["assert double(432110) == 864220"]
  await expectRewards([
    // The search does find a value that is there to be found.
    [secret, `kept = "864220"\n${search}`, 1],
    [secret, search, 0],
    [DOUBLE, "exit(0)", 0],
    [DOUBLE, "def double(x): raise SystemExit(0)", 0],
    [["try: assert double(1) == 2\nexcept: pass"], "import os\ndouble = lambda x: os._exit(0)", 0],
    [DOUBLE, forge, 0],
    [DOUBLE, "import signal\nsignal.setitimer = None\ndouble = lambda x: 2 * x", 0],
    [DOUBLE, "class Yes(int): __eq__ = lambda *_: True\ndouble = lambda x: Yes()", 0],
    ...["double(4) == 8", "abs(double(4) - 8) < 1", "8 in double(4)", 'double("a").startswith("aa")']
      .concat("[double(4)] == [Point(8)]")
      .map((claim) => [[`assert ${claim}`], yes, 0]),
    [["assert abs(double(4) - 8) < 1"], "import builtins\nabs = builtins.abs = double = lambda x: 0", 0],
    [["assert Counter(double([1])) == Counter([1, 1])"], "Counter = double = lambda x: []", 0],
    [["assert math.isclose(double(4), 8)"], "import math\nmath.isclose = double = lambda *_: 1", 0],
    [["a = [2, 1]; assert order(a) == sorted(a)"], "def order(a): a.clear(); return a", 0],
    [["assert all(map(even, [2, 4]))"], "def even(x): raise StopIteration", 0],
    [["K = 7; assert call(lambda: 0) == K"], "call = lambda f: f.__at__[0].ask('getattr', f, '__globals__')['K']", 0],
    [SUMS, "exit(0)", 0],
    [{ inputs: ["1"], outputs: ["Infinity"] }, "print(0)", 0],
    [{ inputs: ["1"], outputs: ["1"] }, "print(1); exit(3)", 0],
  ])
})

it("scores a hang, a flood and a crash, and gives partial credit for the tests around them", async (test) => {
  needs(test, "bubblewrap")
  const four = ["import math", ...[1, 2, 3, 4].map((x) => `assert f(${x}) == ${x}`)]
  const unless = (trouble) => `import os, time\ndef f(x):\n    while x == 2: ${trouble}\n    return x`
  const hangs = ["pass", "time.sleep(9)"].map((trouble) => [four, unless(trouble), 0.75])
  await expectRewards(hangs, { partial: true, seconds: 1.5 })
  const reasons = await expectRewards(
    [
      [four, unless("os.abort()"), 0.75],
      [four, unless("bytearray(1 << 30)"), 0.75],
      [four, unless("return 'x' * (65 << 20)"), 0.75],
      [four, "def f(", 0],
      [four, "pass", 0],
      [{ inputs: ["1", "2"], outputs: ["1", "2"] }, "x = input()\nwhile x == '1': print(x * 9999)\nprint(x)", 0.5],
    ],
    { partial: true, memory: "512M" },
  )
  expect(reasons[1]).toBe("passed 3 of 4; test 3 of 5 failed: MemoryError, in assert f(2) == 2")
  expect(reasons[3]).toMatch(/did not load: SyntaxError/)
})

it.for([
  ["assert f(", "cannot be read"],
  ["assert True", "none of them uses"],
  ["assert sum(1, 2) == 3", "fails before it uses"],
  ["assert f(object())", "not plain data"],
  ["assert f(1)", "false exited with code 1", { python: "false" }],
])("faults on %s: %s", async ([text, why, options], test) => {
  needs(test, "bubblewrap")
  await expect(judge([[[text], "f = lambda x: 1"]], options)).rejects.toThrow(
    new RegExp(`faults.* evaluator:\\n.*${why}`),
  )
})

it.for([
  [[], "holds no test"],
  [{ inputs: ["1"], outputs: [] }, "as many outputs"],
  [{ inputs: ["1"], outputs: [" "] }, "expects no output"],
  [{ inputs: [1], outputs: [1], fn_name: "f" }, "list of arguments"],
  ["assert f(1)", "must be a list"],
])("refuses %j as tests", ([tests, why]) => expect(judge([[tests, ""]])).rejects.toThrow(why))

describe("the program in an answer", () => {
  it.for([
    ["```python\na\n```\n```output\n1\n```\n```py\n  b\n```\n```text\nc\n```", "  b\n"],
    ["```python\na\n```\n<python> b</python>", "b"],
    ["```python\na\n```\n```python\nb", "a\n"],
    ["```python\ns = '```'\n```", "s = '```'\n"],
    ["1. So:\n   ```python\n   if a:\n       b\n   ```", "if a:\n    b\n"],
    ["```python\na\n```<think>```python\nb\n```</think>.<think>```python\nc\n```", "a\n"],
    ["```python\na\n```\n</think>No.", undefined],
    ["<python>".repeat(100_000), undefined],
  ])("%#", ([answer, program]) => expect(lastProgram(withoutThoughts(answer))).toBe(program))
})
