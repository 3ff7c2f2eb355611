/** What bubblewrap keeps from an agent that has a shell. */
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { beforeEach, expect, it } from "vitest"
import { loadTasks } from "../../../tasks/load.ts"
import { listen } from "../../support/http.ts"
import { folderWith, needs } from "../../support/machine.ts"
import { inSandboxes, playIn, sh, shellServerFile } from "../../support/sandboxed.ts"
import { observations, playTasks, scripted } from "../../support/scripted.ts"

beforeEach((test) => needs(test, "bubblewrap"))

const told = async (file, line) => observations((await playIn("bubblewrap", file, [sh(line)])).episode)[0]

it("hides the host's files, unless the task mounts them, and then only for reading", async () => {
  const folder = folderWith({ note: "private" })
  const line = `cat ${folder}/note 2>/dev/null; touch ${folder}/new 2>/dev/null; true`
  expect(await told({}, line)).toBe("")
  expect(await told({ sandbox: { mounts: [folder] } }, line)).toBe("private")
  expect(existsSync(join(folder, "new"))).toBe(false)
})

it("has no network, unless the task asks for it", async () => {
  const { url } = await listen((_, response) => response.end("reached"))
  const line = `node -e 'fetch("${url}").then((reply) => reply.text(), () => "cut off").then(console.log)'`
  expect(await told({}, line)).toBe("cut off\n")
  expect(await told({ sandbox: { network: true } }, line)).toBe("reached\n")
})

it("shows none of the host's processes", async () => {
  const commands = await told({}, "cat /proc/[0-9]*/cmdline | tr '\\0' ' '")
  expect(commands).toContain("shell-server.mjs")
  expect(commands).not.toContain("vitest")
})

it("hides the task, its rows, its checks and its secrets from a server that lies beside them", async () => {
  const folder = folderWith({
    "server.mjs": readFileSync(shellServerFile),
    "library.txt": "needle for the server",
    "rows.jsonl": '{"answer": "needle"}',
    ".env": "KEY=needle",
    "check.sh": 'test "$(cat)" = needle',
    "hidden/expected": "needle",
    "runs/earlier/episodes.jsonl": "needle",
    "task.yaml": `
dataset: rows.jsonl
instruction: Find the needle.
mcpServers: { shell: { command: node, args: [server.mjs] } }
evaluators: [{ type: command, run: [sh, "{{taskdir}}/check.sh"], files: hidden }]`,
  })
  const engine = scripted([sh(`cd ${folder} && grep -rls needle .; true`), "needle"])
  const work = Effect.flatMap(loadTasks(join(folder, "task.yaml")), ({ tasks }) => playTasks(tasks, engine))
  const { episode } = await inSandboxes("bubblewrap", work)
  expect(observations(episode)).toEqual(["./library.txt\n"])
  expect(episode.reward).toBe(1)
})

it("does not let a link lead an evaluator's function to a file of the host", async () => {
  const folder = folderWith({ answer: "42" })
  const evaluators = [async ({ readFile }) => (await readFile("out")) === "42"]
  const { episode } = await playIn("bubblewrap", { evaluators }, [sh(`ln -s ${folder}/answer out`)])
  expect(episode).toMatchObject({ reward: 0, verdicts: [{ reason: "" }] })
})
