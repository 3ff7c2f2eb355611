/** What every sandbox must do, on real processes. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { beforeEach, describe, expect, it } from "vitest"
import { runCommand } from "../../../core/environment/command.ts"
import { Sandboxes } from "../../../core/environment/sandbox.ts"
import { folderWith, needs, processes } from "../../support/machine.ts"
import { inSandboxes, playIn, sh } from "../../support/sandboxed.ts"
import { call, observations } from "../../support/scripted.ts"

describe.for(["process", "bubblewrap"])("%s", (kind) => {
  beforeEach((test) => kind === "bubblewrap" && needs(test, kind))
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
    const { episode } = await play({}, [sh('echo "[$VITEST]"; ls -A "$HOME"')])
    expect(process.env.VITEST).toBeTruthy()
    expect(observations(episode)).toEqual(["[]\n"])
  })

  it("shows no episode the files or the server of another", async () => {
    const script = [
      sh('ls -A . "$HOME" "$TMPDIR" | grep -c mark; touch mark "$HOME/mark" "$TMPDIR/mark"'),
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

  it("does not reuse an environment in which a call may still be at work", async () => {
    const file = { stateless: true, limits: { toolSeconds: 0.3 } }
    const { episodes } = await play(file, [call("count"), call("hang")], { samples: 2, environments: 1 })
    expect(episodes.map((episode) => observations(episode)[0])).toEqual(["1", "1"])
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

  it("leaves no process behind, not even a daemon that left its group", async () => {
    const daemon = `node -e 'require("child_process").spawn("sleep", ["987"], { detached: true, stdio: "ignore" }).unref()'`
    const sleepers = () => processes().filter(({ command }) => command === "sleep 987")
    const script = [sh(`sleep 987 >/dev/null 2>&1 & ${daemon}`)]
    const { episode } = await play({ evaluators: [() => sleepers().length === 2] }, script)
    expect(episode.reward).toBe(1)
    await expect.poll(sleepers).toEqual([])
  })
})
