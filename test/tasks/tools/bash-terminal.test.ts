import { readdirSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { expect, it, onTestFinished, vi } from "vitest"
import { commandsOf } from "../../../tasks/tools/bash/commands.ts"
import { splitReports } from "../../../tasks/tools/bash/shell.ts"
import { cutShort, folderWith, needs, processes } from "../../support/machine.ts"
import { sleepOf } from "../../support/sandboxed.ts"
import { toolbox } from "../../support/tools.ts"
import { DIFFERENT, F, SAME } from "./bash-cases.ts"

async function shells(options = {}, task = {}) {
  const episode = await toolbox({ sh: { builtin: "bash_terminal", seconds: 30, ...options } }, task)
  return async (row) => {
    const started = await episode(row)
    const call = (command, seconds) => started.call("bash_terminal", { command }, seconds)
    return Object.assign(async (command, seconds) => (await call(command, seconds)).text, started, { result: call })
  }
}

const shell = async (options, task) => (await shells(options, task))()

const LOST = /Its state was lost/

it("answers text actions as VerlTool does, less its defects", async (context) => {
  needs(context, "bubblewrap")
  const { act } = await shell()
  for (const [action, observation] of [...SAME, ...DIFFERENT])
    expect(await act(action), action).toEqual({ observation, done: false, valid: true })
  for (const action of ["echo hi", "<bash>echo hi", `${F}python\n1\n${F}\nshow ${F}`, "<bash>".repeat(200_000)])
    expect((await act(action)).valid).toBe(false)
  expect((await act("<bash>exit 3\necho on</bash>")).observation).toMatch(
    /^\n<o>\n.*\$ exit 3\n(exit\n)?The shell exited with code 3\. Its state was lost.*\n<\/o>\n$/,
  )
})

/** What every shell must do. */
async function behaves(sh) {
  expect(await sh("mkdir d; cd d; a=1; f() { echo f$a; }; sleep 600 & job=$!")).toBe("(no output)")
  const isKept = async (after) => expect(await sh('kill -0 $job && f; echo "${PWD##*/}"'), after).toBe("f1\nd")
  expect(await sh("cat >x <<'E'\n$a 'é\\n\n\n>b\nE\nfor i in 1 2\ndo cat x\ndone")).toBe(
    "$a 'é\\n\n\n>b\n$a 'é\\n\n\n>b",
  )
  expect(await sh.result("echo 1; echo 2 >/dev/stderr; printf 3; (exit 4)")).toEqual({
    text: "1\n2\n3\nCommand exited with code 4",
    isError: true,
  })
  expect(await sh("echo $?")).toBe("4")
  expect(await sh(`wc -c <<E\n${"é'".repeat(50_000)}\nE`)).toBe("150001")
  const tricks = [
    ...["cat", "read x", "echo 'open", "if true; then", "echo $(", "cat <<E\nopen", "fi", "echo \\", "echo a\0b"],
    ...["exec >/dev/null 2>&1", "exec <&- >&- 2>&-", "exec 8>x 9>x", "exec <x", "break", "echo ${no?}", "PS1=no"],
    ...["set -e; false && true", "set -euf; IFS=1", "printf() { :; }; alias eval=no", "false"],
  ]
  for (const trick of tricks) {
    expect(await sh(trick), trick).not.toMatch(/timed out|__status/)
    await sh("unset IFS")
    await isKept(trick)
  }
  for (const endless of [
    "sleep 600; echo on",
    "while :; do :; done",
    "yes",
    "wait",
    "while :; do (trap '' INT; sleep 600); done",
  ]) {
    expect(await sh(endless, 0.15)).toBe("The call ran out of time.")
    await isKept(endless)
    expect(await sh("cat")).toBe("(no output)")
  }
  for (const end of ["exit 3", "exec true", "kill -9 $$", "set -e; false; echo on"]) {
    expect(await sh(`a=2; echo last; ${end}`), end).toMatch(
      /^last\n(exit\n|Killed\n)?The shell exited with code \d+\. Its state was lost/,
    )
    expect(await sh("echo a$a")).toBe("a")
  }
}

it("works under apptainer", async (context) => {
  needs(context, "apptainer")
  const sh = await shell({}, { sandbox: "apptainer" })
  await sh("a=1")
  expect(await sh("sleep 600", 1)).toBe("The call ran out of time.")
  expect(await sh("echo $a")).toBe("1")
})

// The image has BusyBox's shell, and neither bash nor Python.
it.for(["bubblewrap", "docker"])(
  "keeps a shell through all that a command can do, under %s",
  async (sandbox, context) => {
    needs(context, sandbox)
    await behaves(await shell({}, { sandbox }))
  },
)

it("falls back to sh, and leaves no process behind, under process", async () => {
  const folder = folderWith()
  for (const from of ["/usr/bin", "/bin"])
    for (const name of readdirSync(from).filter((name) => name !== "bash"))
      try {
        symlinkSync(join(from, name), join(folder, name))
      } catch {}
  vi.stubEnv("PATH", folder)
  onTestFinished(() => vi.unstubAllEnvs())
  const sh = await shell({}, { sandbox: "process" })
  expect(await sh("command -v bash || echo none")).toBe("none")
  await behaves(sh)
  await sh(`${sleepOf(601)} &`)
  const left = () => processes().filter(({ command }) => command === sleepOf(601)).length
  await expect.poll(left).toBe(1)
  await sh.end()
  await expect.poll(left).toBe(0)
})

it("times a command out, and keeps the shell", async (context) => {
  needs(context, "bubblewrap")
  const sh = await shell({ seconds: 2 })
  expect(await sh("a=1; echo so far; sleep 600")).toBe("so far\nProcess timed out after 2 seconds")
  expect((await sh.act("<bash>sleep 600\necho $a</bash>")).observation).toMatch(
    /\$ sleep 600\nProcess timed out after 2 seconds\n.*echo \$a\n1\n/,
  )
})

it("says that the shell was lost, even to a later call", async (context) => {
  needs(context, "bubblewrap")
  const sh = await shell()
  await sh("a=1; trap '' USR1 INT")
  expect(await sh("while :; do sleep 1; done", 0.3)).toBe("The call ran out of time.")
  expect(await sh("echo a$a")).toMatch(/^The shell could not be interrupted, and was killed\. Its state was lost.*\na$/)
  await sh("a=1; (sleep 602; kill -9 $$) 2>&- &")
  await cutShort("sleep 602")
  await expect.poll(() => sh("echo a$a")).toMatch(LOST)
})

it("runs the calls of one turn in their order, with no time lost to the queue", async (context) => {
  needs(context, "bubblewrap")
  const sh = await shell()
  const calls = [sh("sleep 3.1; a=0"), ...[1, 2, 3].map((n) => sh(`a="$a"${n}; echo $a`, 3))]
  expect(await Promise.all(calls)).toEqual(["(no output)", "01", "012", "0123"])
})

it("shows an episode nothing of another, even where the task allows reuse", async (context) => {
  needs(context, "bubblewrap")
  const next = await shells({}, { stateless: true })
  const [one, other] = [await next(), await next()]
  const look = "echo a$a; cat mine /tmp/mine ~/mine 2>/dev/null; cat /proc/*/comm | grep -c sleep; true"
  await one("a=1; echo mine | tee mine /tmp/mine ~/mine; sleep 600 &")
  await expect.poll(() => one(look)).toBe("a1\nmine\nmine\nmine\n1")
  expect(await other(look)).toBe("a\n0")
  await other.end()
  await one.end()
  expect(await (await next())(look)).toBe("a\n0")
})

it("lets a flood and a memory hog cost only their own call", async (context) => {
  needs(context, "bubblewrap")
  const next = await shells({ outputCharacters: 1000, memory: "100M" })
  const [sh, neighbour] = [await next(), await next()]
  await neighbour("a=2")
  const flood = await sh("a=1; echo first; head -c 5000000 /dev/zero | tr '\\0' x; echo last")
  expect(flood).toBe(`first\n${"x".repeat(494)}\n[4999011 characters left out]\n${"x".repeat(495)}last`)
  expect(await sh("tail /dev/zero")).toMatch(/memory exhausted/)
  expect(await sh("echo $a")).toBe("1")
  await sh("yes & yes >&2 &")
  expect((await sh("kill $(jobs -p); wait")).length).toBeLessThan(1200)
  expect(await neighbour("echo $a")).toBe("2")
})

it("lets a fork bomb cost only its own call, and its shell", async (context) => {
  needs(context, "bubblewrap")
  const dataset = [{ seconds: 3 }, { seconds: 30 }]
  const next = await shells({ seconds: "{{seconds}}" }, { dataset, confines: { processes: 64 } })
  const [sh, neighbour] = [await next(0), await next(1)]
  await sh("b() { b | b & }; b")
  await expect.poll(() => Effect.runPromise(sh.lease.environment.passedLimit)).toBe("processes")
  expect(await neighbour("echo on | cat")).toBe("on")
  expect(await sh("echo on | cat")).toMatch(/^The shell .*limit on processes\)\. Its state was lost.*\non$/)
  await sh("b() { b | b; }; b")
  expect(await sh("echo on | cat")).toBe("on")
})

it("bounds memory unless the task does, and runs `startup` first", async (context) => {
  needs(context, "bubblewrap")
  expect(await (await shell({ startup: "echo unseen; a=1" }))("ulimit -d; echo $a")).toBe("4194304\n1")
  expect(await (await shell({}, { confines: { memory: "1G" } }))("ulimit -d")).toBe("unlimited")
  await expect((await shell({ startup: "cd nowhere" }))("true")).rejects.toThrow(/startup command.*nowhere/)
})

it("parts a script where a terminal would prompt", () => {
  const commands = [
    ...["echo if done fi { # it's", "echo a#'b\nc'", 'echo "$(echo ")"\n)" ${#a} $# `\n`', "echo $'\\'\n' a\\\nb"],
    ...["if a\nthen b\nelif c; then\nd\nfi >x", "for a in done; do\n{ b\n}\ndone", "while a; do (b\n) done"],
    ...["case a in\n(b) c;;\nd|e) if f; then g; fi;;\nesac", "a |\n# b\nc &&\nd ||\n\ne", "a &", "", "a 2>&1 <<<b"],
    ...["cat <<-'A' <<B | c\n\tfi'\n\tA\n\n B\nB", "a=$(cat <<E\n)\nE\n)", "a=(if\nb)", "a=()", "echo $((1<<2))"],
    ...["f()\n{\na\n}", "function f {\na\n}", "function f()\n{ a; }", "((a <<= (1)))", "for ((;;)); do\na\ndone"],
    ...["[[ a &&\nif ]]", "diff <(a\n) {b,c} {}", "a=$(case b in c) d;;\nesac)", "a && (b)", "a | { b; }"],
  ]
  expect([...commandsOf(commands.join("\n"))]).toEqual(commands.map((command) => ({ command, closed: true })))
  for (const command of ["'a\nb", "if a\nb", "cat <<E\nb", "a |", "a \\", "fi\na", "a)\nb", "$(".repeat(200_000)])
    expect([...commandsOf(command)]).toEqual([{ command, closed: false }])
})

it("finds a report wherever the output is cut", () => {
  const output = "a\x1eb\x1eid 1 x\0\x1e\x1eid 2\0c"
  for (let size = 1; size < output.length; size++) {
    let seen = ""
    const take = splitReports(
      "\x1eid ",
      (text) => (seen += text),
      (report) => (seen += `[${report}]`),
    )
    for (let at = 0; at < output.length; at += size) take(output.slice(at, at + size))
    expect(seen).toBe("a\x1eb[1 x]\x1e[2]c")
  }
})
