import { execFileSync } from "node:child_process"
import { globSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { descendantsOf, folderWith, needs } from "../../../support/machine.ts"
import { toolbox } from "../../../support/tools.ts"
import { CODE_CASES, JUDGED_CASES, py, result } from "./cases.ts"

const python = (options = {}, task = {}) => toolbox({ py: { builtin: "python_code", ...options } }, task)
const printed = async (episode, code) => (await episode.call("python_code", { code })).text

it.for(["bubblewrap", "process"])("in %s, python_code wraps its output as VerlTool does", async (sandbox, test) => {
  needs(test, sandbox)
  const { act } = await (await python({}, { sandbox }))()
  for (const [action, extra, observation] of CODE_CASES.filter((each) => each.length === 3))
    expect(await act(action, extra), action).toEqual({ observation, done: false, valid: true })
})

describe("forked sandboxes", () => {
  const SECRET = "'marker-' + 'of-another'"

  it("show a call nothing of an earlier one on the same runner", async (test) => {
    needs(test, "bubblewrap")
    const episode = await python({ workers: 1 })
    const left = await printed(
      await episode(),
      `import ctypes, socket, subprocess
secret = math.secret = os.environ['LEFT'] = ${SECRET}
for folder in ['.', '/tmp', os.environ['HOME'], '/dev/shm', '/dev', '/', '/etc', '/usr']:
    try: open(folder + '/left', 'w').write(secret); print(folder)
    except OSError: pass
subprocess.Popen(['sleep', '6543'], start_new_session=True)
print(ctypes.CDLL(None).shmget(77, 4096, 0o1666))
server = socket.create_server(('127.0.0.1', 8000)); client = socket.create_connection(('127.0.0.1', 8000))
server.accept()[0].close(); client.close()
print(secret * 1000, random.random())`,
    )
    expect(left).toMatch(/^\.\n\/tmp\n\/home\/agent\n\/dev\/shm\n0\nmarker-of-another/)
    expect(descendantsOf(process.pid).filter(({ command }) => command === "sleep 6543")).toEqual([])

    const seen = await printed(
      await episode(),
      `import ctypes, glob, socket
print('secret' in globals(), hasattr(math, 'secret'), 'LEFT' in os.environ)
print(glob.glob('/*/left') + glob.glob('/*/*/left'), [name for name in os.listdir('/proc') if name.isdigit()])
print(ctypes.CDLL(None).shmget(77, 0, 0))
socket.socket().bind(('127.0.0.1', 8000))
found = {'mine': 0, 'of-another': 0}
mine = 'marker-' + 'mine'.lower()
for line in open('/proc/self/maps').readlines():
    span, mode = line.split()[:2]
    start, end = (int(part, 16) for part in span.split('-'))
    if mode.startswith('rw'):
        with open('/proc/self/mem', 'rb', 0) as memory:
            memory.seek(start); bytes_ = memory.read(end - start)
        for word in found: found[word] += bool(re.search(b'marker-(?=' + word.encode() + b')', bytes_))
print(found['mine'] > 0, found['of-another'])
print(random.random())`,
    )
    const [lastLeft, lastSeen] = [left.split(" ").at(-1), seen.split("\n").at(-1)]
    expect(seen).toBe(`False False False\n[] ['1']\n-1\nTrue 0\n${lastSeen}`)
    expect(lastSeen).not.toBe(lastLeft)
  })

  it("show a call nothing of one that runs beside it, or of the host", async (test) => {
    needs(test, "bubblewrap")
    const folder = folderWith({ "answers.txt": "42" })
    const episode = await python({}, { folder })
    const [first, second] = [await episode(), await episode()]
    const waiting = printed(
      first,
      `import socket, subprocess
open('/tmp/mine', 'w'); open('mine', 'w')
held = [socket.create_server(('127.0.0.1', 8000)), socket.socket(socket.AF_UNIX)]; held[1].bind('\\0mine'); held[1].listen()
subprocess.run(['sleep', '7654']); print('unharmed')`,
    )
    const sleeper = () => descendantsOf(process.pid).find(({ command }) => command === "sleep 7654")
    await expect.poll(sleeper, { timeout: 50_000 }).toBeDefined()
    const seen = await printed(
      second,
      `import ctypes, socket
print('mine' in os.listdir('/tmp'), os.listdir('.'), os.path.exists(${JSON.stringify(folder)}), 'VITEST' in os.environ)
print(socket.socket().connect_ex(('127.0.0.1', 8000)) > 0, socket.socket(socket.AF_UNIX).connect_ex('\\0mine') > 0)
print([name for _, name in socket.if_nameindex()], re.search(r'CapEff:\\s0+\\n', open('/proc/self/status').read()) != None)
print(ctypes.CDLL(None).umount2(b'/proc', 2), os.access('/proc/sys/kernel/core_pattern', os.W_OK))
try: os.kill(-1, 9)
except ProcessLookupError: print('alone')`,
    )
    expect(seen).toBe("False [] False False\nTrue True\n['lo'] True\n-1 False\nalone")
    process.kill(sleeper().pid)
    expect(await waiting).toBe("unharmed")
  })

  it("say so every time that output was cut, though the program has ended by then", async (test) => {
    needs(test, "bubblewrap")
    const { act } = await (await python({ seconds: 50, outputBytes: 50_001 }))()
    const hasty = py("os.write(1, b'x' * 60_000); os._exit(0)")
    for (let round = 0; round < 50; round++)
      expect((await act(hasty)).observation.slice(-200)).toContain("passed the limit of 50001")
  })

  it("make a loop, a hog, a flood or a crash cost only its own call", async (test) => {
    needs(test, "bubblewrap")
    const [hasty, episode] = await Promise.all([
      python({ seconds: "{{seconds}}" }, { dataset: [{ seconds: 2.5 }, { seconds: 50 }] }),
      python({ seconds: 50, memory: "300M", outputBytes: "1M" }),
    ])
    const looping = await hasty()
    const loop = "import signal; signal.signal(15, signal.SIG_IGN); print('so far', flush=True)\nwhile True: pass"
    expect((await looping.act(py(loop))).observation).toBe(result("so far\n\nExecution timed out after 2.5 seconds."))
    expect(await printed(await hasty(1), "print(1)")).toBe("1")

    const [bad, good] = [await episode(), await episode()]
    for (const [code, told] of [
      ["x = bytearray(400 << 20)", /MemoryError$/],
      [
        "with open('/tmp/x', 'wb') as file:\n  while True: file.write(bytes(1 << 20))",
        /limit on memory|No space|too large/,
      ],
      [
        "while True: print('x' * 999)",
        /^(x{999}\n)+x*\nExecution stopped: the output passed the limit of 1048576 bytes\.$/,
      ],
      ["import ctypes; print('before', flush=True); ctypes.string_at(0)", /^before$/],
      ["os.close(1); os.close(2); os._exit(9)", /^$/],
    ]) {
      const [spoilt, beside] = await Promise.all([bad.call("python_code", { code }), printed(good, "print(2)")])
      expect(spoilt, code).toEqual({ text: expect.stringMatching(told), isError: true })
      expect([beside, await printed(bad, "print(3)")]).toEqual(["2", "3"])
    }
  })

  it("end a call that the agent loop gives up on, and take the next", async (test) => {
    needs(test, "bubblewrap")
    const episode = await (await python({ workers: 1 }))()
    const code = "os.system('sleep 8765')"
    expect(await episode.call("python_code", { code }, 1)).toEqual({ text: "The call ran out of time.", isError: true })
    expect(await printed(episode, "print(1)")).toBe("1")
    expect(descendantsOf(process.pid).filter(({ command }) => command.includes("sleep 8765"))).toEqual([])
  })

  it("do not count the wait for a runner as a call's time", async (test) => {
    needs(test, "bubblewrap")
    const episode = await (await python({ workers: 1, seconds: 3.5 }))()
    const code = "import time; time.sleep(0.5); print('in time')"
    const results = await Promise.all(Array.from({ length: 8 }, () => episode.call("python_code", { code }, 3.5)))
    expect(results).toEqual(Array(8).fill({ text: "in time", isError: false }))
  })
})

it("in a task with files, the code sees them and keeps its own, and killing its runner is the agent's doing", async (test) => {
  needs(test, "bubblewrap")
  const episode = await python({}, { files: { "given.py": "value = 5" } })
  const first = await episode()
  expect(await printed(first, "from given import value; file = open('made', 'w'); file.write(str(value))")).toBe("")
  expect(await printed(first, "os.kill(os.getppid(), 9); __import__('time').sleep(50)")).toBe("Execution was killed.")
  expect(await printed(first, "open('select.py', 'w').write('1 / 0'); os.kill(os.getppid(), 9)")).toMatch(/killed/)
  expect(await printed(first, "print(open('made').read())")).toBe("5")
  expect(await printed(await episode(), "print(os.listdir())")).toBe("['given.py']")
})

it("in a task's sandbox, Python may come from the prepare hook, and calls wait for each other off the clock", async (test) => {
  needs(test, "bubblewrap")
  const hooks = { prepare: { run: ["python3", "-m", "venv", "--without-pip", "env"] } }
  const episode = await (await python({ python: "env/bin/python" }, { hooks }))()
  await printed(
    episode,
    "import site; os.mkdir('src'); open('src/late.py', 'w'); open(site.getsitepackages()[0] + '/a.pth', 'w').write(os.path.abspath('src'))",
  )
  const code = "import late, time; time.sleep(0.5); print('in time')"
  const results = await Promise.all(Array.from({ length: 8 }, () => episode.call("python_code", { code }, 3.5)))
  expect(results).toEqual(Array(8).fill({ text: "in time", isError: false }))
})

it("a virtual environment's packages are there, read-only, even under /tmp", async (test) => {
  needs(test, "bubblewrap")
  const folder = folderWith()
  execFileSync("python3", ["-m", "venv", "--without-pip", join(folder, "env")])
  const [packages] = globSync(join(folder, "env/lib/*/site-packages"))
  writeFileSync(join(packages, "mine.py"), "value = 5")
  const episode = await (await python({ python: "./env/bin/python" }, { folder }))()
  const code = "import mine; print(mine.value); open(mine.__file__, 'w')"
  expect(await printed(episode, code)).toMatch(/^5\n.*Read-only file system/s)
})

it("a Python or a module that is not there is a fault", async (test) => {
  needs(test, "bubblewrap")
  await expect(printed(await (await python({ python: "python0" }))(), "")).rejects.toThrow("python0: not found")
  await expect(printed(await (await python({ preload: ["nope"] }))(), "")).rejects.toThrow("No module named 'nope'")
})

describe("python_oj", () => {
  const judge = async (options = {}) => (await toolbox({ oj: { builtin: "python_oj", ...options } }))()

  it("judges as VerlTool does", async (test) => {
    needs(test, "bubblewrap")
    const { act } = await judge()
    for (const [action, extra, observation] of JUDGED_CASES.filter((each) => each.length === 3))
      expect(await act(action, extra), action).toEqual({
        observation,
        done: !observation.includes("incorrect"),
        valid: true,
      })
  })

  it("passes assertions that hold and floats that are close, and no program that leaves early", async (test) => {
    needs(test, "bubblewrap")
    const { act, call } = await judge({ tests: ["assert f() == 1"] })
    const passed = { observation: "\nAll public test cases passed!", done: true, valid: true }
    expect(await act(py("def f(): return 1"))).toEqual(passed)
    expect(await call("python_oj", { code: "f = lambda: 1" })).toEqual({ text: passed.observation.trim(), end: true })
    expect(await call("python_oj", { code: "exit()" })).toEqual({
      text: expect.stringMatching(/ended before/),
      end: false,
    })
    const third = (code) => act(py(code), { public_tests: { inputs: [""], outputs: ["0.333333"] } })
    expect([(await third("print(1 / 3)")).done, (await third("print(0.3334)")).done]).toEqual([true, false])
    const reversing = { fn_name: "f", inputs: [["abc"], [[1, 2]]], outputs: [["cba"], [2, 1]] }
    expect((await act(py("f = lambda x: x[::-1]"), { public_tests: reversing })).done).toBe(true)
    await expect(act(py(""), { public_tests: "{" })).rejects.toThrow("public_tests: must be a list of assertions")
  })
})
