import { existsSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { folderWith, root, stillRunning } from "../../support/machine.ts"
import { png, urlOf } from "../../support/pictures.ts"
import { toolbox } from "../../support/tools.ts"

const PROBE = `
import os, re, sys, threading, time
from verl_tool.servers.tools.base import BaseTool, register_tool
from .utils.words import HELLO
from .neighbour import Other
import plain

print("printed while loading")
meeting, begun = threading.Barrier(3), set()

@register_tool
class Probe(Other):
    tool_type = "probing"
    def __init__(self, num_workers=1, api_key=""):
        super().__init__(num_workers)
        self.key = api_key
    def parse_action(self, action):
        return action[1:], action[0] == "!"
    def conduct_action(self, trajectory_id, action, extra_field):
        env = self.load_env(trajectory_id)
        print('{"id": 0, "value": "forged"}', sys.stdin.read())
        self.update_env(trajectory_id, env, action, True, extra_field, "")
        self.save_env(trajectory_id, env)
        return eval(action[1:]), False, True
    def spin(self):
        begun.add('spin')
        while True: pass
    def doze(self):
        begun.add('doze')
        time.sleep(600)
`

const FILES = {
  "probe.py": PROBE,
  "utils/words.py": "HELLO = 'hello'",
  "plain.py": "",
  "neighbour.py":
    "from .base import BaseTool, register_tool\n@register_tool\nclass Other(BaseTool):\n  tool_type = 'other'",
}

async function probing(options = {}, more = {}) {
  const start = await toolbox(
    { mine: { file: "probe.py", ...options } },
    { sandbox: "process", folder: folderWith(FILES), ...more },
  )
  return async function episode() {
    const started = await start()
    return { ...started, say: async (code, extra) => (await started.act(`!${code}`, extra)).observation }
  }
}

const TURNS = "str(env['metadata']['turns'])"
const PID = "str(os.getpid())"

it("runs the example, with the row's extra_info, as an MCP tool too", async () => {
  const dataset = [{ extra_info: { goal: 5 } }]
  const episode = await toolbox(
    { mine: { file: join(root, "examples/tools/tally.py") } },
    { sandbox: "process", dataset },
  )
  const { act, call, lease } = await episode()
  expect(lease.actors).toMatchObject([{ name: "tally", syntax: { stops: ["</add>"] } }])
  expect(await act("<add>2</add>")).toEqual({ observation: "\n<total>2</total>\n", done: false, valid: true })
  expect(await call("tally", { action: "3" })).toEqual({ text: expect.stringContaining("Write <add>"), isError: true })
  expect(await call("tally", { action: "<add>3</add>" })).toEqual({
    text: "\n<total>5</total>\n",
    isError: false,
    end: true,
  })
})

it("is one instance for all episodes, with a state for each that goes when it ends", async () => {
  const episode = await probing({ num_workers: 3, api_key: "hunter2-hunter2" }, { limits: { outputBytes: 10_000 } })
  const [one, two, three] = [await episode(), await episode(), await episode()]
  expect(
    await one.say("f'{HELLO} {self.num_workers} {trajectory_id} {extra_field}'", { trajectory_id: "t", a: 1 }),
  ).toBe("hello 3 t {'a': 1}")
  // The same id, as every episode of a row might have.
  expect([await two.say(TURNS, { trajectory_id: "t" }), await one.say(TURNS)]).toEqual(["1", "2"])
  const met = await Promise.all([one, two, three].map(({ say }) => say("str(meeting.wait(30))")))
  expect(met.sort()).toEqual(["0", "1", "2"])

  expect(await two.act("!int(self.key)")).toEqual({
    observation: {
      obs: "",
      error: "Tool processing failed: invalid literal for int() with base 10: '[secret]'",
      tool_type: "probing",
    },
    done: true,
    valid: false,
  })
  expect((await two.say("exec('raise OSError(chr(0xd800))')")).error).toBe("Tool processing failed: \ud800")
  expect((await two.say("''", { long: JSON.rawJSON("9".repeat(5000)) })).error).toMatch(/a number is too long/)
  expect((await two.say("sys.exit(1)")).error).toBe("Tool processing failed: 1")
  expect((await two.say("next(iter(()))")).error).toBeDefined()
  expect((await two.say("None")).error).toMatch(/must be a str/)
  expect((await two.say("'x' * 10001")).error).toMatch(/limit of 10000 bytes/)
  await expect(two.say("{'obs': '', 'reward': float('nan')}")).rejects.toThrow(/no finite number/)
  expect(await two.say("{'obs': '\\ud800', 'metrics': {'a': float('nan')}}")).toEqual({
    obs: "\ud800",
    metrics: { a: null },
  })
  const image = urlOf(png(2, 2))
  expect(await two.call("probing", { action: `!{'obs': '<image>', 'image': '${image}', 'reward': 1}` })).toEqual({
    text: "<image>",
    images: [{ data: image, inPlaceOf: "<image>" }],
    reward: 1,
    isError: false,
  })

  await Promise.all([one.end(), two.end()])
  expect(await three.say("str(len(self.env_cache))")).toBe("1")
  expect(await (await episode()).say(`trajectory_id + ${TURNS}`, { trajectory_id: "t" })).toBe("t1")
})

it("prefers aget_observations, on one event loop, and takes a fork's own base", async () => {
  const folder = folderWith({
    "base.py": "class BaseTool:\n  forked = 'fork'\n  def conduct_action(self): pass\n  def has_env(self, id): pass",
    "soon.py": `
import asyncio
from .base import BaseTool
class Soon(BaseTool):
    def __init__(self, num_workers):
        self.second, self.come = asyncio.Event(), 0
    def get_usage_inst(self): return ""
    def parse_action(self, action): return action, True
    def get_observations(self, *_): raise AssertionError
    async def aget_observations(self, ids, actions, extras):
        self.come += 1
        if self.come == 2: self.second.set()
        await self.second.wait()
        return [self.forked + actions[0]], [1], [0]`,
  })
  const episode = await toolbox({ mine: { file: "soon.py" } }, { sandbox: "process", folder })
  const steps = await Promise.all(["a", "b"].map(async (action) => (await episode()).act(action)))
  expect(steps).toEqual(["forka", "forkb"].map((observation) => ({ observation, done: true, valid: false })))
})

it("makes a dead worker a fault of the episodes that had state there, for good, and of no others", async () => {
  const episode = await probing()
  const [killer, bystander, unstarted] = [await episode(), await episode(), await episode()]
  await bystander.say(TURNS)
  await expect(killer.say("os._exit(9)")).rejects.toThrow(/probe\.py: its Python exited with code 9/)
  expect(await unstarted.say(TURNS)).toBe("1")
  for (const { say } of [bystander, bystander, killer]) await expect(say(TURNS)).rejects.toThrow(/state .* is lost/)
})

it("stops a loop whose time is up, and leaves a worker with a stuck call to the episodes it has", async () => {
  const episode = await probing({ stallSeconds: 4 })
  const [stuck, bystander] = [await episode(), await episode()]
  const pid = await bystander.say(PID)
  const threadsIn = (name) =>
    bystander.say(`str(sum(frame.f_code.co_name == '${name}' for frame in sys._current_frames().values()))`)
  /** On a busy machine the time may be up before it begins. */
  async function giveUpOn(name) {
    do expect((await stuck.call("probing", { action: `!self.${name}()` }, 0.2)).text).toBe("The call ran out of time.")
    while ((await bystander.say(`str('${name}' in begun)`)) !== "True")
  }
  await giveUpOn("spin")
  await expect.poll(() => threadsIn("spin")).toBe("0")

  await giveUpOn("doze")
  async function newcomersPid() {
    const { say, end } = await episode()
    return say(PID).finally(end)
  }
  await expect.poll(newcomersPid, { interval: 300 }).not.toBe(pid)
  expect(await bystander.say(PID)).toBe(pid)
  await Promise.all([stuck.end(), bystander.end()])
  await expect.poll(() => stillRunning([{ pid: Number(pid) }])).toEqual([])
})

it("ends a worker that one call blocks whole, and does not let the others' calls pass for slow", async () => {
  const episode = await probing({ stallSeconds: 6 })
  const [blocker, bystander] = [await episode(), await episode()]
  const flag = join(folderWith(), "begun")
  const waiting = bystander.call("probing", { action: `!open('${flag}', 'w').close() or time.sleep(600)` }, 5.5)
  await vi.waitUntil(() => existsSync(flag), { timeout: 20_000, interval: 5 })
  // Through PyDLL, a call into C keeps the interpreter's lock.
  const results = await Promise.allSettled([blocker.say("__import__('ctypes').PyDLL(None).sleep(600)"), waiting])
  expect(results.map(({ reason }) => reason?.message)).toEqual(
    Array(2).fill(expect.stringMatching(/raise stallSeconds/)),
  )
  expect(await (await episode()).say(TURNS)).toBe("1")
})

it("gives an action its own time limit", async () => {
  const { act } = await (await probing({ seconds: 0.2 }))()
  expect(await act("!self.spin()")).toEqual({ observation: "The call ran out of time.", done: false, valid: false })
})
