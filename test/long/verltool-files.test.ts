/** VerlTool's own tools, loaded from their files as a user's would be, against its own server. */
import { execFileSync } from "node:child_process"
import { cpSync, rmSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { expect, it } from "vitest"
import { addressOf, runtimes, start } from "../support/cli.ts"
import { jsonApi } from "../support/http.ts"
import { folderWith, needs } from "../support/machine.ts"
import { clientOf, verlTool } from "../support/verltool.ts"

const FENCE = "```"

const ask = (code) => execFileSync(process.env.VERLTOOL_PYTHON, ["-c", code], { encoding: "utf8" }).trim()

/** Copies of the files without `base.py`, and a Python that has their packages but cannot import VerlTool. */
function apart(installed) {
  const packages = ask("import sysconfig; print(sysconfig.get_path('purelib'))")
  const python = `#!/bin/sh\nPYTHONPATH='${packages}' exec '${process.env.VERLTOOL_PYTHON}' -S "$@"`
  const folder = folderWith({ python })
  cpSync(installed, folder, { recursive: true })
  rmSync(join(folder, "base.py"))
  expect(() => execFileSync(join(folder, "python"), ["-c", "import verl_tool"], { stdio: "ignore" })).toThrow()
  return { folder, python: join(folder, "python") }
}

async function ours({ folder, python }, tools, env) {
  const files = tools.map((name) => join(folder, `${name}.py`)).join()
  const set = tools.flatMap((name) => ["--set", `${name}.python=${python}`])
  const flags = ["--tool_type", files, ...set, "--port", "0", "--sandbox", "process", "--json"]
  const server = start([...runtimes.node, "tools", ...flags], { cwd: folderWith(), env })
  const { origin } = new URL(await addressOf(server, 240_000))
  expect((await (await fetch(`${origin}/health`)).json()).tools).toEqual([...tools, "finish"])
  return clientOf(origin)
}

function database() {
  const file = join(folderWith(), "a.sqlite")
  const db = new DatabaseSync(file)
  db.exec("create table t (a, b); insert into t values (1, 'é'), (2.5, null)")
  db.close()
  return file
}

const tests = (public_tests) => ({ public_tests })

/** Each action is a trajectory, its text and its extra fields. */
const SERVERS = {
  "python_code,bash_terminal,sql,search_retrieval": (db_path) => [
    ["a", "<python>print(6 * 7)</python>"],
    ["a", `${FENCE}python\nprint(input()[::-1])\n${FENCE}\n${FENCE}output`, { stdin: "é😀x" }],
    ["a", "<python>import socket</python>"],
    ["a", "<bash>mkdir d\ncd d\nexport WORD=kept\necho one > f</bash>"],
    ["b", "<bash>test -d d || echo [$WORD]</bash>"],
    ["a", "<bash>cat f; echo [$WORD]</bash>"],
    ["a", "<sql>select * from t</sql>", { db_path, db_id: "a", turns_left: 3 }],
    ["b", "<sql>select nothing</sql>", { db_path, db_id: "a" }],
    ["b", "<search>where is it?</search>"],
    ["b", "no action at all"],
    ["b", "<answer>here</answer>"],
    ["a", "", { finish: true }],
  ],
  python_oj: () => [
    ["a", "<python>print(int(input()) * 2)</python>", tests({ inputs: ["2"], outputs: ["4"] })],
    ["b", "<python>print(0)</python>", tests(JSON.stringify({ inputs: ["2"], outputs: ["4"] }))],
    // Its tool raises on asserts that pass.
    ["c", "<python>x = 1</python>", tests(["assert x == 1"])],
    ["d", "<python>x = 1</python>"],
  ],
}

it.for(Object.keys(SERVERS))("gives VerlTool's replies from its own files: %s", async (toolType, context) => {
  needs(context, "verltool")
  const installed = ask("import verl_tool.servers.tools as tools; print(tools.__path__[0])")
  const document = { contents: '"Title"\nText.' }
  const retriever = await jsonApi(({ body }) => ({ result: body.queries.map(() => [{ document, score: 1 }]) }))
  const env = { RETRIEVER_URL: `${retriever.url}/retrieve` }
  const actions = SERVERS[toolType](database())
  async function play(act) {
    const steps = []
    for (const action of actions) steps.push(await act(...action))
    return steps
  }

  const theirs = await play((await verlTool(toolType, { env })).act)
  expect(JSON.stringify(theirs)).toMatch(
    /42.*x😀é.*\[\].*\[kept\].*2\.5.*Title|All public.*incorrect.*processing failed/,
  )
  for (const place of [{ folder: installed, python: process.env.VERLTOOL_PYTHON }, apart(installed)])
    expect(await play(await ours(place, toolType.split(","), env)), place.folder).toEqual(theirs)
})
