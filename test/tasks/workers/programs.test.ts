import { execFileSync } from "node:child_process"
import { expect, it } from "vitest"
import { programWords } from "../../../tasks/workers/programs.ts"
import { needs } from "../../support/machine.ts"
import { toolbox } from "../../support/tools.ts"

/** Prints each name that the top of a program binds in two different ways. */
const CLASHES = `import ast, sys
meanings = {}
for node in ast.parse(sys.stdin.read()).body:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        bound = [(each.asname or each.name, getattr(node, "module", "")) for each in node.names]
    elif hasattr(node, "name"):
        bound = [(node.name, node)]
    else:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
        bound = [(each.id, ast.dump(node)) for each in names if each.id.isupper() or each.col_offset == 0]
    for name, meaning in bound:
        if meanings.setdefault(name, meaning) != meaning:
            print(name)`

const clashesIn = (input) => execFileSync("/usr/bin/python3", ["-c", CLASHES], { input, encoding: "utf8" })

it.for([
  "tools.snippets.runner",
  "tools.cells.supervisor",
  "tools.queries.worker",
  "tools.states",
  "rewards.trial.program",
  "rewards.trial.tests",
  "rewards.equivalence",
])("%s fits in a word, and its modules share no name", (module) => {
  const [, program] = programWords(`tiltyard.${module}`)
  expect(program.length).toBeLessThanOrEqual(32_000)
  expect(clashesIn(program)).toBe("")
  expect(clashesIn(`${program}def main(): pass\nsys = 1`)).toBe("main\nsys\n")
})

it.for(["python_code", "ipython_code"])(
  "%s keeps its own modules and the work folder's apart",
  async (builtin, context) => {
    needs(context, "bubblewrap")
    const files = { "select.py": "1 / 0", "tiltyard/__init__.py": "", "tiltyard/tools/limits.py": "lower = 'theirs'" }
    const { call } = await (await toolbox({ py: { builtin, python: "/usr/bin/python3", seconds: 60 } }, { files }))()
    const code = `import sys
print([name for name in sys.modules if name.startswith("tiltyard")])
from tiltyard.tools.limits import lower
print(lower)`
    expect(await call(builtin, { code })).toEqual({ text: "[]\ntheirs", isError: false })
  },
)
