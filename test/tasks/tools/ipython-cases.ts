/** Actions for one trajectory, in order, with VerlTool's reply to each. */
export const F = "```"

export const step = (obs, { success = true, lines = 1, timeout = false } = {}) => ({
  observation: { obs, metrics: { code_success: success, code_lines: lines }, timeout },
  done: false,
  valid: true,
})

const tagged = (text) => `\n<output>\n${text}\n</output>\n`
const fenced = (text) => `\n${F}output\n${text}\n${F}\n`
const NOTHING = "Script executed successfully (no output)"
const TRACE = "Traceback (most recent call last)\nCell In[1], line"

export const cell = (code, text, success = true) => [
  `<python>${code}</python>`,
  step(tagged(text), { success, lines: code.split("\n").length }),
]

/** Also where there is no IPython. */
export const SAME = [
  cell("print(1)", "1"),
  [`${F}python\nprint(1)\n${F}`, step(fenced(1))],
  [`${F}\npython\nprint(1)\n${F} so`, step("\n1\n")],
  [`${F}python\nprint(1)\n${F}\n${F}output`, step(`\n1\n${F}\n`)],
  [`${F}python\nprint(1)\n${F}\n${F}`, step(`output\n1\n${F}\n`)],
  [`${F}python\nprint(1)\n${F}${F} <|calling system for feedback|>`, step(fenced(1))],
  [`<python> ${F}\npython\nprint(1)\n${F} <|calling system for feedback|>`, step(tagged(1))],
  ["<python>print(1)</python><output>", step("\n1\n</output>\n")],
  ['<tool_call>{"name": " python", "arguments": {"code": " print(1)"}}</tool_call>', step("1")],
  [`${F}python\nno\n${F}<python> a = 2 </python><python>a</python>`, step(tagged("Out[0]: 2"), { lines: 2 })],
  cell("", "Error: script must be a non-empty string", false),
  cell("import sys, asyncio, pickle", NOTHING),
  cell("a + _", "Out[0]: 4"),
  cell("a;", "Out[0]: 2"),
  cell("'a\\nb', {3, 1} and None, __name__", "Out[0]: ('a\\nb', None, '__main__')"),
  cell("{30, 1, 8}", "Out[0]: {1, 8, 30}"),
  cell("int", "Out[0]: int"),
  cell("list(range(30))", `Out[0]: \n[${[...Array(30).keys()].join(",\n ")}]`),
  cell("display({'b': 1, 'a': 2})", "{'b': 1, 'a': 2}"),
  cell("await asyncio.sleep(0, 5)", "Out[0]: 5"),
  cell("class A: pass\ntype(pickle.loads(pickle.dumps(A())))", "Out[0]: __main__.A"),
  cell("print('\\n  né 😀\\r\\t \\n')", "né 😀\r\t"),
  cell("print(1); print(2, file=sys.stderr)", "1\n\nWarnings: 2"),
  cell("print(2, file=sys.stderr)", "Warnings: 2"),
  cell("print('😀' * 200_000)", "😀".repeat(102_400)),
  cell(
    "print('a\\rb'); b = 3; 1/0",
    `a\nb\n${TRACE} 1\n----> 1 print('a\\rb'); b = 3; 1/0\n\nZeroDivisionError: division by zero`,
    false,
  ),
  cell("b", "Out[0]: 3"),
  cell(
    "print(2, file=sys.stderr)\nassert 0",
    `${TRACE} 2\n      1 print(2, file=sys.stderr)\n----> 2 assert 0\n\nAssertionError:\nStderr: 2`,
    false,
  ),
  cell("input()", `${TRACE} 1\n----> 1 input()\n\nEOFError: EOF when reading a line`, false),
  cell(
    "def f(a):\n    return a.no\n\nf(1)\nb\nb\nb",
    `${TRACE} 4\n      1 def f(a):\n      2     return a.no\n----> 4 f(1)\n      5 b\n      6 b\n\n` +
      "Cell In[1], line 2, in f(a)\n      1 def f(a):\n----> 2     return a.no\n\nAttributeError: 'int' object has no attribute 'no'",
    false,
  ),
  cell("a = = 1", "Cell In[1], line 1\n    a = = 1\n        ^\nSyntaxError: invalid syntax", false),
]

export const WITH_IPYTHON = [
  cell("%no", "Stderr: UsageError: Line magic function `%no` not found.", false),
  cell("!echo hi", "hi\r"),
  cell("import IPython; IPython.__file__", "Out[0]: '/lib/python3.10/site-packages/IPython/__init__.py'"),
]

/** With our reply, which VerlTool's is not. */
export const DIFFERENT = [
  cell("import os; c = os.system('echo hi')", "hi"),
  cell("c = sys.stdout.buffer.write(b'hi')", "hi"),
  cell("print('execution time out')", "execution time out"),
  cell("%matplotlib inline", NOTHING),
]
