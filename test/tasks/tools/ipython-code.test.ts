import { expect, it } from "vitest"
import { readImage } from "../../../core/episode/image.ts"
import { makePythonImage } from "../../support/image.ts"
import { cutShort, folderWith, needs, processes } from "../../support/machine.ts"
import { pythonWith } from "../../support/overlay.ts"
import { sleepOf } from "../../support/sandboxed.ts"
import { toolbox } from "../../support/tools.ts"
import { DIFFERENT, SAME, step, WITH_IPYTHON } from "./ipython-cases.ts"

/** It has no IPython. */
const PLAIN = "/usr/bin/python3"

async function kernels(options = {}, task = {}) {
  const episode = await toolbox({ py: { builtin: "ipython_code", python: PLAIN, seconds: 60, ...options } }, task)
  return async () => {
    const started = await episode()
    const call = (code, seconds) => started.call("ipython_code", { code }, seconds)
    return Object.assign(async (code, seconds) => (await call(code, seconds)).text, started, { result: call })
  }
}

const kernel = async (options, task) => (await kernels(options, task))()

const OUT_OF_TIME = "The call ran out of time."

it("answers as VerlTool does with IPython, and shows plots", { timeout: 300_000 }, async (context) => {
  needs(context, "bubblewrap")
  const py = await kernel({ python: await pythonWith("ipython"), plots: 2 })
  for (const [action, expected] of [...SAME, ...WITH_IPYTHON, ...DIFFERENT])
    expect(await py.act(action), action).toEqual(expected)
  expect(await py("while True: pass", 0.3)).toBe(OUT_OF_TIME)
  expect(await py("b")).toBe("Out[0]: 3")

  const figure = (width) => `plt.figure(figsize=(${width}, 1)); c = plt.plot([1, 2]);`
  const widths = (urls) => urls.map((url) => readImage(url).width)
  const shown = await py.result(`import matplotlib.pyplot as plt\n${figure(2)} plt.show(); plt.close()\n${figure(3)}`)
  expect(widths(shown.images.map(({ data }) => data))).toEqual([200, 300])
  const { observation } = await py.act(`<python>print("<image>"); ${[1, 90, 3].map(figure).join("")}</python>`)
  expect(widths(observation.image)).toEqual([100, 2000])
  expect(observation.obs).toMatch(
    /^\n<output>\n<image >\n\nWarnings: A plot is not shown.*\n<image><image>\n<\/output>\n$/,
  )
  expect(await py.result("1")).toEqual({ text: "Out[0]: 1", isError: false })
})

it("answers alike with no IPython", async (context) => {
  needs(context, "bubblewrap")
  const py = await kernel()
  expect(await py("import sys; 'IPython' in sys.modules")).toBe("Out[0]: False")
  for (const [action, expected] of [...SAME, ...DIFFERENT]) expect(await py.act(action), action).toEqual(expected)
  for (const action of [
    "print(1)",
    "<tool_call>{</tool_call>",
    "<tool_call>[]</tool_call>",
    "<python>".repeat(200_000),
  ])
    expect((await py.act(action)).valid).toBe(false)
  expect(await py("if b:\n  !echo hi")).toBe("hi")
  expect(await py.result("print(1); sys.exit(2)")).toEqual({
    text: expect.stringMatching(/^1\nTraceback.*SystemExit: 2$/s),
    isError: true,
  })
  expect(await py(`sys.stdout.close(); sys.stderr = None; os.close(0); len("${"x".repeat(500_000)}");`)).not.toMatch(
    /lost/,
  )
  expect(await py("b")).toBe("Out[0]: 3")
})

it("keeps the state after a time-out, unless the kernel cannot be interrupted", async (context) => {
  needs(context, "bubblewrap")
  const py = await kernel({ seconds: 2 })
  await py("import re, signal; a = 1")
  expect(await py.act("<python>print(1); re.match('(a*)*b', 'a' * 99)</python>")).toEqual(
    step("\n<output>\nExecution time out after 2 seconds\n</output>\n", { success: false, timeout: true }),
  )
  expect(await py("a")).toBe("Out[0]: 1")
  expect(await py("signal.signal(2, signal.SIG_IGN)\nwhile True: pass")).toMatch(
    /^Execution time out after 2 seconds\nThe kernel could not be interrupted, and was killed\. Its state was lost/,
  )
  expect(await py("a")).toMatch(/NameError/)
})

it("keeps the state after a call that was given up on, and says so when it is lost", async (context) => {
  needs(context, "bubblewrap")
  const py = await kernel()
  await py("import os; a = 1")
  expect(await py("os.system('sleep 600')", 0.2)).toBe(OUT_OF_TIME)
  expect(await Promise.all([py("a += 1"), py("a *= 3"), py("a")])).toHaveProperty("2", "Out[0]: 6")
  expect(await py("import os; print('last'); os._exit(3)")).toMatch(
    /^last\nThe kernel exited with code 3\. Its state was lost/,
  )
  expect(await py("import os, time; os.kill(os.getppid(), 9); time.sleep(9)")).toMatch(/Its state was lost/)
  await py("import os, subprocess, threading; sleep = subprocess.Popen(['sleep', '602'])")
  await py("threading.Thread(target=lambda: (sleep.wait(), os.abort())).start()")
  await cutShort("sleep 602")
  await expect.poll(() => py("1")).toMatch(/The kernel exited with code 134\. Its state was lost/)
})

it("shows an episode nothing of another, even where the task allows reuse", async (context) => {
  needs(context, "bubblewrap")
  const next = await kernels({}, { stateless: true })
  const [one, other] = [await next(), await next()]
  const look = `import glob
"a" in dir(), glob.glob("mine") + glob.glob("/tmp/mine"), "sleep\\n" in [open(each).read() for each in glob.glob("/proc/*/comm")]`
  await one("import subprocess; a = subprocess.Popen(['sleep', '600']); open('mine', 'w'); open('/tmp/mine', 'w')")
  expect(await one(look)).toBe("Out[0]: (True, ['mine', '/tmp/mine'], True)")
  expect(await other(look)).toBe("Out[0]: (False, [], False)")
  await other.end()
  await one.end()
  expect(await (await next())(look)).toBe("Out[0]: (False, [], False)")
})

it("lets a flood, a memory hog and a fork bomb cost only their own call", async (context) => {
  needs(context, "bubblewrap")
  const next = await kernels({ seconds: 10 }, { confines: { processes: 32 } })
  const [py, neighbour] = [await next(), await next()]
  await neighbour("a = 2")
  const flood = await py("a = 1\nfor _ in range(100): print('x' * 10**6)\nprint('last')")
  expect(flood.replace(/x+/g, "x")).toBe("x\n[99560105 bytes left out]\nx\nlast")
  expect(await py("while True: print('x' * 9999)", 0.3)).toBe(OUT_OF_TIME)
  expect(await py("bytearray(5 * 2**30)")).toMatch(/MemoryError/)
  expect(await py("a")).toBe("Out[0]: 1")
  expect(await py("import os\nwhile True: os.fork()")).toMatch(/BlockingIOError|state was lost/)
  // A forked child's traceback may come late.
  expect(await py("1 + 1")).toMatch(/Out\[0\]: 2\b/)
  expect(await neighbour("a")).toBe("Out[0]: 2")
})

it("tells of a kernel that the sandbox's limit on memory killed", async (context) => {
  needs(context, "bubblewrap")
  const py = await kernel({}, { confines: { memory: "150M" } })
  expect(await py("a = []\nwhile True: a.append(b'x' * 10**6)")).toMatch(/limit on memory\)\. Its state was lost/)
  expect(await py("1")).toBe("Out[0]: 1")
})

it("is a fault when there is no Python, and not when the work folder has a module of the same name as ours", async () => {
  const missing = await kernel({ python: "no-python" }, { sandbox: "process" })
  await expect(missing("1")).rejects.toThrow("no-python: not found")
  const py = await kernel({}, { sandbox: "process", files: { "select.py": "no", "mine.py": "a = 1" } })
  expect(await py(`import mine, subprocess; subprocess.Popen('${sleepOf(603)}'.split()); mine.a`)).toBe("Out[0]: 1")
  const left = () => processes().filter(({ command }) => command === sleepOf(603)).length
  await expect.poll(left).toBe(1)
  await py.end()
  await expect.poll(left).toBe(0)
})

it.for(["docker", "apptainer"])("works under %s", async (sandbox, context) => {
  needs(context, sandbox)
  const py = await kernel({}, { sandbox, confines: { image: makePythonImage(folderWith()) } })
  await py("a = 1")
  expect(await py("while True: pass", 1)).toBe(OUT_OF_TIME)
  expect(await py("a")).toBe("Out[0]: 1")
})
