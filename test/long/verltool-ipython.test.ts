import { expect, it } from "vitest"
import { needs } from "../support/machine.ts"
import { toolbox } from "../support/tools.ts"
import { verlTool } from "../support/verltool.ts"
import { cell, DIFFERENT, SAME, WITH_IPYTHON } from "../tasks/tools/ipython-cases.ts"

/** Stands in for Ray. Actors live in the server's process, and kernels run on its main thread, which alarms need. */
const NO_RAY = `
import concurrent.futures, queue, runpy, sys, threading, types
jobs = queue.Queue()

def on_main(work):
    future = concurrent.futures.Future()
    jobs.put((future, work))
    return future.result()

class Handle:
    def __init__(self, actor): self.actor = actor
    def __getattr__(self, name):
        method = getattr(self.actor, name)
        return types.SimpleNamespace(remote=(lambda *args: on_main(lambda: method(*args))) if name == "execute" else method)

def remote(kind=None, **options):
    if kind is None: return remote
    made = types.SimpleNamespace(remote=lambda **given: Handle(kind(**given)), options=lambda **_: made)
    return made

def get_actor(name): raise ValueError(name)

ray = sys.modules["ray"] = types.ModuleType("ray")
ray.exceptions = sys.modules["ray.exceptions"] = types.SimpleNamespace(GetTimeoutError=TimeoutError)
vars(ray).update(
    remote=remote, get_actor=get_actor, is_initialized=lambda: True, get=lambda value, timeout=None: value,
    actor=types.SimpleNamespace(ActorHandle=Handle), get_runtime_context=lambda: types.SimpleNamespace(get_actor_id=str))
sys.stdin = open("/dev/null")
threading.Thread(target=lambda: __import__("fire").Fire(__import__("verl_tool.servers.tool_server", fromlist=["main"]).main), daemon=True).start()
while True:
    future, work = jobs.get()
    future.set_result(work())
`

const OTHERS = [
  ...["print('so far')\nwhile True: pass", "b", "x = (", "if 1:\nprint(2)", "raise KeyboardInterrupt", "%pwd x\n1"],
  ...["import warnings; warnings.warn('w')", "sys.exit(2)", "import numpy as np\nnp.arange(99).reshape(9, 11)"],
  ...["try:\n  1/0\nexcept Exception as e:\n  raise ValueError('x') from e", "{n: str(n) * 9 for n in range(20)}"],
  ...["import pandas as pd\npd.DataFrame({'a': [1, 2]})", "print('-' * 9); print('Traceback'); no", "print(' ' * 9)"],
  ...[
    "def g(n):\n    return [1][n]\n\n[g(n) for n in range(\n    2)]",
    "print('x' * 102399 + ' y')",
    "2 ** 200",
    "len",
  ],
].map((code) => cell(code, "")[0])

it("equals VerlTool's ipython_code, but for the listed differences", async (context) => {
  needs(context, "verltool", "bubblewrap")
  const theirs = await verlTool("ipython_code", { before: NO_RAY })
  const ours = await (await toolbox({ py: { builtin: "ipython_code", python: process.env.VERLTOOL_PYTHON } }))()
  for (const action of [...[...SAME, ...WITH_IPYTHON].map(([action]) => action), ...OTHERS, "no action"])
    expect.soft(await ours.act(action), action).toEqual(await theirs.act("id", action))
  for (const [action, expected] of DIFFERENT) {
    expect(await ours.act(action)).toEqual(expected)
    expect(await theirs.act("id", action), action).not.toEqual(expected)
  }
})
