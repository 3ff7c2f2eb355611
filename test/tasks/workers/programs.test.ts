import { expect, it } from "vitest"
import { needs } from "../../support/machine.ts"
import { toolbox } from "../../support/tools.ts"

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
