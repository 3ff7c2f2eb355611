import { spawnSync } from "node:child_process"
import { existsSync, readdirSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { expect, it } from "vitest"
import { parse } from "yaml"
import { Progress } from "../../../core/progress.ts"
import { Unavailable } from "../../../core/task/functions.ts"
import { checkTasks, playing } from "../../support/checking.ts"
import { runtimes, start } from "../../support/cli.ts"
import { folderWith, onPlatform, root } from "../../support/machine.ts"

const play = (...given) => onPlatform(playing(...given))

const write = {
  name: "write",
  description: "Writes a note. It replaces the last.",
  inputSchema: {
    type: "object",
    properties: { to: { type: "string" }, text: { type: "string" } },
    required: ["to", "text"],
  },
  run: ({ to, text }, { state }) =>
    text ? `Wrote to ${Object.assign(state, { to, text }).to}.` : { text: "Empty.", isError: true },
}

const notes = (changes = {}) => ({
  name: "notes",
  dataset: [
    { about: "Ada", who: "Ada", n: 7 },
    { about: "owls", who: "Grace", n: 8 },
  ],
  instruction: "Write to {{who}} about {{about}}, then say {{n}}.",
  tools: [write],
  limits: { turns: 3 },
  evaluators: [
    { type: "function", name: "sent to {{who}}", run: ({ row, state }) => state.to === row.who },
    { type: "answer", equals: "{{n}}" },
  ],
  ...changes,
})

const blockOn = (screen) => parse(screen.slice(screen.indexOf("solution:\n")))

it("spends no turn on a mistake or a question, and shows each verdict", async () => {
  const typed = [
    "wrte Ada hi",
    "write Ada",
    'write {"to":',
    "",
    "/anser 7",
    "help write",
    "/tools",
    "write Ada hi",
    "answer 8",
  ]
  const { episode, screen } = await play(notes(), typed)
  expect(episode).toMatchObject({ stop: "answered", toolErrors: 0, trace: { calls: [{ turn: 1 }] } })
  for (const said of [
    "user:\n  Write to Ada about Ada, then say 7.",
    "Tools:\n  write(to, text)  Writes a note.\n",
    'There is no tool "wrte". Did you mean "write"?',
    "It needs text. Write write(to, text)",
    "The { is never closed.",
    'There is no command /anser. Did you mean "/answer"?',
    "It replaces the last.\n  to: string",
    "  Wrote to Ada.",
    'FAIL  0       answer: expected "7", got "8"\nReward 0',
    "It does not pass yet",
  ])
    expect(screen).toContain(said)
  expect(screen).toMatch(/pass {2}1 +sent to Ada/)
})

it("offers a solution that passes `check` on every row, without the calls that failed", async () => {
  const typed = ['/send write {"to": "Ada"}', 'write Ada """', "Dear Ada,", "  {{hi}} \x85Adam", '"""', "/answer 7"]
  const { episode, screen } = await play(notes(), typed)
  expect(episode).toMatchObject({ reward: 1, toolErrors: 1 })
  expect(screen).toContain("Paste it into the task")
  const { solution } = blockOn(screen)
  expect(solution).toEqual([
    { tool: "write", arguments: { to: "{{who}}", text: "Dear {{who}},\n  \\{{hi}} \x85Adam" } },
    { answer: "{{n}}" },
  ])
  expect(await checkTasks(notes({ solution }))).toMatchObject({ checked: 2, findings: [] })
})

it("does not advise pasting a solution into a task of MCP-Universe's, which has no place for one", async () => {
  const evaluators = [{ func: "raw", op: "=", value: "7" }]
  const task = { category: "sums", question: "What is 3 and 4?", output_format: {}, mcp_servers: [], evaluators }
  const { screen } = await play(join(folderWith({ "sum.json": JSON.stringify(task) }), "sum.json"), ["/answer 7"])
  expect(screen).toContain("What you played. It passes:")
})

it("takes actions of several lines, and keeps back one that no tool takes", async () => {
  const file = {
    instruction: "What is 6 times 7?",
    mcpServers: { python: { builtin: "python_code" } },
    actions: { stops: ["</python>"] },
    evaluators: [{ type: "answer", equals: "42", compare: "lastNumber" }],
  }
  const typed = [
    "<pyton>1</python>",
    "Hm.",
    "/clear",
    "<python>",
    "if 1:",
    "  print(6 * 7)",
    "</python> more",
    "It is",
    "42",
  ]
  const { episode, screen } = await play(file, typed)
  expect(screen).toMatch(/No tool takes that action.* 42\n/s)
  expect(episode).toMatchObject({ reward: 1, toolErrors: 0 })
  expect(blockOn(screen).solution).toEqual([
    { action: "<python>\nif 1:\n  print(6 * 7)\n</python>" },
    { answer: "It is\n42" },
  ])
})

it("shows the last result and the limit that ended the episode, and saves images", async () => {
  const data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
  const look = { name: "look", description: "", run: () => ({ text: "A dot.", images: [{ data }] }) }
  const folder = folderWith()
  const { screen } = await play(notes({ tools: [look], limits: { turns: 1 } }), ["look"], folder)
  expect(screen).toContain(`A dot.\n  (image/png, 1x1: ${folder}/image-1.png)\n\nThat was the last of limits.turns.`)
  expect(readdirSync(folder)).toEqual(["image-1.png"])
})

it("lets a person think for as long as they like, undisturbed", async () => {
  const notices = []
  const slowly = (line) => Effect.as(TestClock.adjust("5 minutes"), line)
  const limits = { seconds: 30, toolSeconds: 30 }
  const { episode } = await playing(notes({ limits }), [slowly("write Ada hi"), slowly("/answer 7")]).pipe(
    Effect.provideService(Progress, (event) => event.type === "notice" && notices.push(event.message)),
    Effect.provide(TestClock.layer()),
    onPlatform,
  )
  expect([episode.reward, notices]).toEqual([1, []])
})

it("reports a fault as one, and scores nothing after /quit", async () => {
  const down = notes({ evaluators: [() => Promise.reject(new Unavailable("Down"))] })
  await expect(play(down, ["/answer 7"])).rejects.toThrow(
    "A fault of the evaluator left the episode with no score:\nDown",
  )
  const { episode, screen } = await play(down, ["write Ada hi", "/quit"])
  expect([episode, screen.includes("Reward")]).toEqual([undefined, false])
})

const shellTask = () =>
  folderWith({
    "task.json": JSON.stringify({
      instruction: "Leave a mark.",
      mcpServers: { shell: { command: process.execPath, args: [join(root, "test/support/shell-server.mjs")] } },
      evaluators: [{ type: "command", run: ["test", "-f", "mark"] }],
    }),
  })

const command = (runtime, ...more) => [...runtimes[runtime], "play", "task.json", "--sandbox", "process", ...more]

it("reads a pipe, scores at its end, and lets no tool steer the terminal", () => {
  const [program, ...args] = command("bun", "--json")
  const input = String.raw`sh line="touch mark; printf '\\033[2Jgone'"`
  const { status, stdout, stderr } = spawnSync(program, args, { cwd: shellTask(), input, encoding: "utf8" })
  expect(stderr).toContain("\n  \uFFFD[2Jgone\n")
  expect([status, JSON.parse(stdout)]).toMatchObject([0, { reward: 1, solution: [{ tool: "sh" }] }])
})

/** Its first argument lists what to wait for and what to type then. It prints the screen, and exits as the command did. */
const ON_A_TERMINAL = `
import json, os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[2], sys.argv[2:])
script, screen = json.loads(sys.argv[1]), b""
try:
    while chunk := os.read(terminal, 4096):
        screen += chunk
        if script and script[0][0].encode() in screen:
            os.write(terminal, script.pop(0)[1].encode())
except OSError:
    pass
sys.stdout.buffer.write(screen)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`

it("completes a tool's name on a terminal, and leaves nothing after Ctrl-C", async () => {
  const script = [
    ["1/8> ", "cou\t"],
    ["count ", "\r"],
    ["2/8> ", "sh line='echo pid $PPID in $PWD'\r"],
    ["3/8> ", "\x03"],
  ]
  const onTerminal = ["python3", "-c", ON_A_TERMINAL, JSON.stringify(script), ...command("node")]
  const { code, stdout } = await start(onTerminal, { cwd: shellTask(), env: { TERM: "xterm" } }).done
  const [, pid, workdir] = /pid (\d+) in (\S+)/.exec(stdout.slice(stdout.indexOf("2/8> ")))
  expect([code, stdout.includes("\n  1\r\n"), existsSync(workdir)]).toEqual([130, true, false])
  expect(() => process.kill(Number(pid), 0)).toThrow("ESRCH")
})
