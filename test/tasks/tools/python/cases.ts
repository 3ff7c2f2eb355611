/** Actions, their extra fields, and where it is given the observation that VerlTool makes of them. */
const F = "```"
export const py = (code) => `<python>${code}</python>`
export const result = (output) => `\n<result>\n${output}\n</result>\n`

export const CODE_CASES = [
  [`${py("x = 2")} and ${py("\n print(x + 1) ")}`, {}, result("3")],
  [`${F}\npython\nprint(1)\n${F}`, {}, result("1")],
  [`${F}py\nprint(2)\n${F}`, {}, result("2")],
  [`${py("print(3)")}\n<result> \n`, {}, "\n3\n</result>\n"],
  [`<tool_call>${py("print(4)")}</tool_call>`, {}, `\n<tool_response>\n${F}result\n4\n${F}\n</tool_response>\n`],
  [`${py("print(5)")} ${F}output`, {}, `\n5\n${F}\n`],
  [py("print(input()[::-1])"), { stdin: "abc\n" }, result("cba")],
  [`${F}python\nprint(stdin.read())\n${F}\n${F}input\n 7 \n${F}`, { stdin: "no" }, `\n${F}result\n7\n${F}\n`],
  [py("print('a'); print('b', file=stderr)"), {}, result("a\n\nb")],
  [py("print('\\tü😀\\r\\nx\\ry\\t')"), {}, result("\tü😀\nx\ny\t")],
  [py("print('😀' * 100_001)"), {}, result("😀".repeat(100_000))],
  [
    py("raise KeyError('k')"),
    {},
    result(
      `Traceback (most recent call last):\n  File "main.py", line 82, in <module>\n    raise KeyError('k')\nKeyError: 'k'`,
    ),
  ],
  [py("print('a'); exit(3); print('b')"), {}, result("a")],
  [py("raise SystemExit('bye')"), {}, result("bye")],
  [
    py("print(__name__, datetime.date(2020, 1, 2), os.sep, getrecursionlimit())"),
    {},
    result("__main__ 2020-01-02 / 600000"),
  ],
  [py("out = open(1, 'w'); out.write('late')"), {}, result("late")],
  [py("import atexit; atexit.register(print, 'last'); print('first')"), {}, result("first\nlast")],
  [py("T = __import__('threading').Timer; T(0.05, print, ['thread']).start()"), {}, result("thread")],
  [py("print('a'); log = open(1, 'w'); log.write('b')"), {}, result("a\nb")],
  [py("class A: out = open(1, 'w')\nA.out.write('held')"), {}, result("held")],
  [py("print(__builtins__.pow(2, 3))"), {}, result("8")],
  [py(""), {}, result("")],
  ...[
    "x = (",
    "def f():\n  return 1 +\n",
    "if True:\nprint(1)",
    "print(undefined_name)",
    "prnt(1)",
    "import nothing_like_it",
    "def f(n):\n    return 1 // n\nprint('before')\nf(0)",
    "try:\n    int('x')\nexcept ValueError as e:\n    raise RuntimeError('outer') from e",
    "import traceback\ntry:\n    [][0]\nexcept IndexError:\n    traceback.print_exc()",
    "assert 1 == 2, 'no'",
    "input()",
    "6 * 7",
    "x = bytearray(10**11)",
    "f = lambda n: n and 1 + f(n - 1)\nprint(f(50_000))",
    "print(sorted(name for name in dir() if name[0] != '_' and 'salvage' not in name))",
    "print(pow(2, 10), e, pi, reduce(add, range(5)), dumps({'a': None}), List[int], copy, random.__name__)",
    "seed(1); print(randint(0, 10**9), sample(range(99), 3))",
    "open('a.txt', 'w').write('kept'); print(open('a.txt').read())",
    "import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))))",
    "import inspect\ndef f():\n    return 1\nprint(inspect.getsource(f))",
    "import asyncio\nasync def f():\n    return 1\nprint(asyncio.run(f()))",
    "from dataclasses import dataclass\n@dataclass\nclass P:\n    x: int\nprint(P(1))",
    "from fractions import Fraction\nprint(Fraction(1, 3) + 1, 2**200)",
    "import numpy as np\nprint(np.linalg.inv(np.eye(2) * 2))",
    "os.write(1, b'raw'); print('cooked')",
    "raise KeyboardInterrupt",
    "import logging; logging.warning('w')",
  ].map((code) => [py(code), { stdin: code === "input()" ? "\n" : "" }]),
  ...["<python>print(1)", `${F}python\nprint(1)`, `${F}\nprint(1)\n${F}`, "<PYTHON>print(1)</PYTHON>", ""].map(
    (action) => [action, {}],
  ),
]

const INCORRECT = "The above code is incorrect"
const PASSED = "All public test cases passed!\n"
const double = py("print(2 * int(input()))")
const add = py("def add(a, b):\n    return a + b")
const tests = (public_tests) => ({ public_tests })

export const JUDGED_CASES = [
  [double, {}, ""],
  [double, tests({ inputs: ["1\n", ["4"]], outputs: [" 2 \n", ["8"]] }), PASSED],
  [
    double,
    tests('{"inputs": ["1", "2"], "outputs": ["2", "5"]}'),
    `${INCORRECT} and got a wrong answer.\nInput: 2\nGenerated Output: 4\n\nExpected: 5`,
  ],
  [
    add,
    tests({
      fn_name: "add",
      inputs: [
        [1, 2],
        [[1], [true]],
      ],
      outputs: [[3], [[1, true]]],
    }),
    PASSED,
  ],
  [
    add,
    tests('{"fn_name": "add", "inputs": [[1.0, 12345678901234567890123]], "outputs": ["1.2345678901234568e+22"]}'),
    PASSED,
  ],
  [
    add,
    tests('{"fn_name": "add", "inputs": [[1, 12345678901234567890123]], "outputs": [[12345678901234567890124]]}'),
    PASSED,
  ],
  [
    add,
    tests({ fn_name: "add", inputs: [[1, 2]], outputs: [[4, "x"]] }),
    `${INCORRECT} and got a wrong answer.\nInput: [1, 2]\nGenerated Output: 3\n\nExpected: [4, 'x']`,
  ],
  [
    py("raise OSError"),
    tests({ inputs: ["a"], outputs: ["b"] }),
    `${INCORRECT} and got a runtime error.\nInput: a\nExpected: b\nTraceback (most recent call last):\n  File "main.py", line 46, in <module>\n    raise OSError\nOSError\n`,
  ],
  [add, tests(["assert add(1, 1) == 2", "assert add(1, 2) == 4"])],
  [add, tests({ fn_name: "add", inputs: ["1, 2"], outputs: ["3"] })],
  [py("def f(x):\n    return x"), tests({ fn_name: "f", inputs: ['[1, "a", null]'], outputs: ['[1, "a", null]'] })],
  [py("def f(x):\n    return x"), tests({ fn_name: "f", inputs: [[{ a: [1.5] }]], outputs: [["no"]] })],
  [py("print(sqrt(4))"), tests({ inputs: [""], outputs: ["2.0"] })],
  [py("def f(:"), tests({ inputs: ["1"], outputs: ["1"] })],
  [py("print('a  \\n\\nb')"), tests({ inputs: ["1"], outputs: ["a\n\n b"] })],
  [
    py("print('a\\n\\nb')"),
    tests({ inputs: ["1"], outputs: ["a\nb"] }),
    `${INCORRECT} and got a wrong answer.\nInput: 1\nGenerated Output: a\n\nb\n\nExpected: a\nb`,
  ],
  [py("print(-1000001)"), tests({ inputs: ["1"], outputs: ["-1000000"] })],
  [py("print(sys.stdin.read())"), { stdin: "x", ...tests({ inputs: [["a", " ", 2]], outputs: ["?"] }) }],
]
