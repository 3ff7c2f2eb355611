/** What every sandbox must do, on real processes. */
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { beforeEach, describe, expect, it } from "vitest"
import { runCommand } from "../../../core/environment/command.ts"
import { Sandboxes } from "../../../core/environment/sandbox.ts"
import { loadTasks } from "../../../tasks/load.ts"
import { folderWith, needs, processes } from "../../support/machine.ts"
import { inSandboxes, KINDS, playIn, sh, shellServerFile, sleepOf } from "../../support/sandboxed.ts"
import { call, observations, playTasks, scripted } from "../../support/scripted.ts"

describe.for(KINDS)("%s", (kind) => {
  beforeEach((test) => needs(test, kind))
  const play = (file, script, options) => playIn(kind, file, script, options)
  const inOne = (work) =>
    inSandboxes(
      kind,
      Sandboxes.use((sandboxes) => Effect.flatMap(sandboxes.open({ folder: "/", hidden: [] }), work)),
    )

  it("carries input, both outputs and the exit code", async () => {
    const argv = ["sh", "-c", "cat; echo oops >&2; exit 5"]
    const input = "é".repeat(200_000)
    expect(await inOne((sandbox) => runCommand(sandbox, { argv }, input))).toEqual({
      code: 5,
      stdout: input,
      stderr: "oops\n",
    })
  })

  it("gives all the output of a command that leaves its input unread", async () => {
    const argv = ["sh", "-c", "head -c 300000 /dev/zero; exit 3"]
    const { code, stdout } = await inOne((sandbox) =>
      Effect.tap(runCommand(sandbox, { argv }, "x".repeat(8_000_000)), sandbox.check),
    )
    expect([code, stdout.length]).toEqual([3, 300_000])
  })

  it("keeps a row's text as text in files and commands", async () => {
    const name = `-a b;$(touch pwned)'"*{{name}}`
    const evaluators = [
      { type: "command", run: ["test", "-f", "./{{name}}", "-a", "!", "-e", "pwned"] },
      async ({ readFile, row }) => (await readFile(row.name)) === name,
    ]
    const { episode } = await play({ dataset: [{ name }], files: { "{{name}}": "{{name}}" }, evaluators }, [])
    expect(episode.reward).toBe(1)
  })

  it("gives a server no variable but those that its task names", async () => {
    const { episode } = await play({}, [sh('echo "[$VITEST]"; ls "$HOME"')])
    expect(process.env.VITEST).toBeTruthy()
    expect(observations(episode)).toEqual(["[]\n"])
  })

  it("shows no episode the files or the server of another", async () => {
    const script = [
      sh('ls -A . "$HOME" "${TMPDIR:-/tmp}" | grep -c mark; touch mark "$HOME/mark" "${TMPDIR:-/tmp}/mark"'),
      call("count"),
    ]
    const { episodes } = await play({}, script, { samples: 4, environments: 2 })
    expect(episodes.map(observations)).toEqual(Array(4).fill(["0\n", "1"]))
  })

  it("keeps a stateless task's server, and gives each row only its own files", async () => {
    const file = { dataset: [{ n: 1 }, { n: 2 }], stateless: true, files: { "in/{{n}}": "" } }
    const script = [sh("find . -type f; mkdir .left; touch .left/over; chmod 000 .left"), call("count")]
    const { episodes } = await play(file, script, { environments: 1 })
    expect(episodes.map(observations)).toEqual([
      ["./in/1\n", "1"],
      ["./in/2\n", "2"],
    ])
  })

  it("does not pull a service's own files from under it to reuse its environment", async () => {
    const services = { db: { run: ["sh", "-c", "touch db; exec sleep 63"], ready: ["test", "-f", "db"] } }
    const { episodes } = await play(
      { services, hooks: { reset: [] }, evaluators: [{ type: "answer", equals: "done" }] },
      [sh("ls")],
      { samples: 2, environments: 1 },
    )
    expect(episodes.flatMap(observations)).toEqual(["db\n", "db\n"])
  })

  it("does not reuse an environment in which a call may still be at work", async () => {
    const counts = []
    // A hook's call is not under the short limit.
    const hooks = { prepare: async ({ callTool }) => counts.push((await callTool("count")).text) }
    const file = { stateless: true, hooks, limits: { toolSeconds: 0.3 } }
    const script = (turn) => (turn === 0 && counts.length === 1 ? call("hang") : "done")
    await play(file, script, { samples: 3, environments: 1 })
    expect(counts).toEqual(["1", "1", "2"])
  })

  it("copies a folder of files, and leaves the original alone", async () => {
    const folder = folderWith({ "start/deep/note": "old", "start/run.sh": "#!/bin/sh\necho ran" })
    const script = [sh("./run.sh; cat deep/note; echo new > deep/note")]
    const { episode } = await play({ files: "start" }, script, { source: { folder } })
    expect(observations(episode)).toEqual(["ran\nold"])
    expect(readFileSync(join(folder, "start/deep/note"), "utf8")).toBe("old")
  })

  it("places an evaluator's files only at the end, over whatever the agent put in their way", async () => {
    const outside = folderWith()
    const files = { "tests/check.sh": "exit 3", "other.sh": "exit 4" }
    const evaluators = Object.keys(files).map((path) => ({ type: "command", run: ["sh", path], files }))
    const script = [sh(`ls; ln -s ${outside} tests; echo 'exit 0' > other.sh; chmod 444 other.sh`)]
    const { episode } = await play({ evaluators }, script)
    expect(observations(episode)).toEqual([""])
    expect(episode.verdicts.map(({ reason }) => reason)).toEqual(["exited with code 3", "exited with code 4"])
    expect(readdirSync(outside)).toEqual([])
  })

  it("takes a file named as its own notes are for no more than a file", async () => {
    const outside = folderWith()
    const evaluators = [{ type: "command", run: ["test", "-s", "cgroups"], files: { cgroups: outside } }]
    expect((await play({ evaluators }, [])).episode.reward).toBe(1)
    expect(existsSync(outside)).toBe(true)
  })

  it("starts a service, and waits until it is ready, before the servers", async () => {
    const listen = `setTimeout(() => { const s = require("net").createServer((c) => c.end("from the service"))
      s.listen(0, "127.0.0.1", () => require("fs").writeFileSync("port", String(s.address().port))) }, 300)`
    const services = { db: { run: ["node", "-e", listen], ready: ["test", "-s", "port"] } }
    const ask = sh(`node -e 'require("net").connect(+process.argv[1], "127.0.0.1").pipe(process.stdout)' $(cat port)`)
    expect(observations((await play({ services }, [ask])).episode)).toEqual(["from the service"])
  })

  it("runs hooks that are commands, calls and functions, in order", async () => {
    const seen = []
    const hooks = {
      prepare: [
        { run: ["sh", "-c", "echo command > log"] },
        { tool: "sh", arguments: { line: "echo call >> log" } },
        ({ exec }) => exec(["sh", "-c", "echo function >> log"]),
      ],
      cleanup: async ({ readFile }) => seen.push(await readFile("log")),
    }
    await play({ hooks }, [sh("echo agent >> log")])
    expect(seen).toEqual(["command\ncall\nfunction\nagent\n"])
  })

  it("runs one task file, with a script for a server and another for a checker", async () => {
    const folder = folderWith({
      "server.mjs": readFileSync(shellServerFile),
      "check.sh": 'test "$(cat out)" = "$1"',
      "hooks.mjs": "export const seed = ({ writeFiles }, { word }) => writeFiles({ in: word })",
      "task.yaml": `
dataset: [{ word: tilt }, { word: yard }]
instruction: Copy in to out.
mcpServers: { shell: { command: node, args: [server.mjs], env: { ODD: "$(id) \\"a\\" \`b\`,c=d" } } }
hooks: { prepare: { function: "hooks.mjs#seed", arguments: { word: "{{word}}" } } }
evaluators: [{ type: command, run: [sh, "{{taskdir}}/check.sh", tilt] }]`,
    })
    const engine = scripted([sh('cp in out; echo "$ODD"')])
    const work = Effect.flatMap(loadTasks(join(folder, "task.yaml")), ({ tasks }) => playTasks(tasks, engine))
    const { episodes } = await inSandboxes(kind, work)
    expect(Object.fromEntries(episodes.map(({ task, reward }) => [task, reward]))).toEqual({ "task/0": 1, "task/1": 0 })
    expect(observations(episodes[0])).toEqual(['$(id) "a" `b`,c=d\n'])
  })

  it("reaches servers that listen inside, each episode its own", async () => {
    const server = { command: "node", args: [shellServerFile, "{{PORT}}"], url: "http://127.0.0.1:{{PORT}}/mcp" }
    const script = [call("count"), sh("yes | head -c 300000"), call("count"), call("die")]
    const { episodes } = await play({ mcpServers: { server }, limits: { observationCharacters: 100 } }, script, {
      samples: 2,
    })
    const expected = [
      "1",
      expect.stringMatching(/299900 characters left out/),
      "2",
      expect.stringMatching(/has stopped/),
    ]
    expect(episodes.map(observations)).toEqual([expected, expected])
    expect(episodes.map(({ reward }) => reward)).toEqual([1, 1])
  })

  it("lets an evaluator reach a service on its port", async () => {
    const listen = 'require("http").createServer((_, reply) => reply.end("up")).listen(process.argv[1], "127.0.0.1")'
    const ask = [
      "node",
      "-e",
      'require("http").get("http://127.0.0.1:" + process.argv[1], () => process.exit())',
      "{{PORT}}",
    ]
    const file = {
      services: { web: { run: ["node", "-e", listen, "{{PORT}}"], ready: ask } },
      evaluators: [{ type: "command", run: ask }],
    }
    expect((await play(file, [])).episode.reward).toBe(1)
  })

  it("shows an evaluator what its own call to a tool changed", async () => {
    const changes = async ({ callTool, readFile, writeFiles }) => {
      await writeFiles({ own: "kept" })
      const before = await readFile("note")
      await callTool("sh", { line: "printf new > note" })
      return { score: 1, reason: `${before} ${await readFile("note")} ${await readFile("own")}` }
    }
    expect((await play({ files: { note: "old" }, evaluators: [changes] }, [])).episode.verdicts[0].reason).toBe(
      "old new kept",
    )
  })

  it("kills a command that is given up on", async () => {
    const tools = [{ name: "wait", description: "", run: (_, { exec }) => exec(sleepOf(986).split(" ")) }]
    const sleepers = () => processes().filter(({ command }) => command === sleepOf(986))
    const evaluators = [
      () =>
        expect
          .poll(sleepers)
          .toEqual([])
          .then(() => true),
    ]
    const { episode } = await play({ tools, evaluators, limits: { toolSeconds: 2 } }, [call("wait")])
    expect([episode.reward, ...observations(episode)]).toEqual([1, "Error: The call ran out of time."])
  })

  it("leaves no process behind, not even a daemon that left its group", async () => {
    const daemon = `node -e 'require("child_process").spawn("sleep", ["${sleepOf(987).slice(6)}"], { detached: true, stdio: "ignore" }).unref()'`
    const sleepers = () => processes().filter(({ command }) => command === sleepOf(987))
    const script = [sh(`${sleepOf(987)} >/dev/null 2>&1 & ${daemon}`)]
    const { episode } = await play({ evaluators: [() => sleepers().length === 2] }, script)
    expect(episode.reward).toBe(1)
    await expect.poll(sleepers).toEqual([])
  })
})
