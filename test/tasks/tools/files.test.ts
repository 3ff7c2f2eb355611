import { readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { loadTasks } from "../../../tasks/load.ts"
import { folderWith, needs, onPlatform, root } from "../../support/machine.ts"
import { png, urlOf } from "../../support/pictures.ts"
import { toolbox } from "../../support/tools.ts"

const example = (name) => readFileSync(join(root, "examples/tools", name), "utf8")

const using = (name, source, options = {}, more = {}) =>
  toolbox(
    { mine: { file: `./${name}`, ...options } },
    { sandbox: "process", folder: folderWith({ [name]: source }), ...more },
  )

const load = (files, entry, more = {}) => {
  const task = {
    instruction: "Go.",
    evaluators: [{ type: "answer", equals: "done" }],
    mcpServers: { mine: entry },
    ...more,
  }
  const folder = folderWith({ ...files, "task.json": JSON.stringify(task) })
  return onPlatform(loadTasks(join(folder, "task.json")))
}

const picture = png(4, 4)

/** One tool in each language, which does as it is told. */
const OBLIGING = {
  "tool.mts": `
    class Unavailable extends Error { name = "Unavailable" }
    export default {
      name: "oblige", description: "", runsCode: true, options: { level: 1 },
      async run({ to, argv }, { exec, extra, row, options, signal }) {
        if (to === "throw") throw new Error("no good")
        if (to === "fail") throw new Unavailable("the service is down")
        if (to === "hang") return new Promise(() => {})
        if (to === "exec") return (await exec(argv, { input: "fed" })).stdout
        if (to === "tell") return { extra, level: options.level, n: row.n }
        return { text: "a <image> b <image>", images: [{ data: "${picture.toString("base64")}" }], reward: 0.5, end: true, isError: true }
      },
      syntax: { usage: "JSON", parse: (action) => JSON.parse(action) },
    }`,
  "tool.py": `
import base64, json
name, runs_code, options, usage = "oblige", True, {"level": 1}, "JSON"
class Unavailable(Exception): pass
def run(args, context):
    to = args["to"]
    if to == "throw": raise ValueError("no good")
    if to == "fail": raise Unavailable("the service is down")
    while to == "hang": pass
    if to == "exec": return context.exec(args["argv"], input="fed").stdout
    if to == "tell": return {"extra": context.extra, "level": context.options["level"], "n": context.row["n"]}
    image = base64.b64decode("${picture.toString("base64")}")
    return {"text": "a <image> b <image>", "images": [image], "reward": 0.5, "end": True, "is_error": True}
def parse(action): return json.loads(action)`,
}

describe.for([
  ["shout.ts", "tool.mts"],
  ["shout.py", "tool.py"],
])("a tool like %s", ([shout, obliging]) => {
  it("has both fronts, its options, and a state for each episode", async () => {
    const episode = await using(shout.replace(".ts", ".mts"), example(shout), { mark: "?" })
    const [one, other] = [await episode(), await episode()]
    expect(one.lease.actors).toMatchObject([{ name: "shout", syntax: { stops: ["</shout>"] } }])
    expect(await one.act("So <shout>hé</shout>")).toEqual({
      observation: "\n<heard>HÉ?</heard>\n",
      done: false,
      valid: true,
    })
    expect(await one.call("shout", { text: "b" })).toEqual({ text: "B??" })
    expect(await other.call("shout", { text: "c" })).toEqual({ text: "C?" })
    expect(await one.call("shout", { text: 1 })).toMatchObject({
      text: expect.stringMatching(/^text: /),
      isError: true,
    })
    expect((await one.act("<shout>")).observation.available_tools).toContain("• shout: Write <shout>")
  })

  it("tells the agent of its errors and time-outs, and makes a fault only of Unavailable", async () => {
    const dataset = [{ n: 7, extra_info: { from: "row" } }]
    const episode = await using(obliging, OBLIGING[obliging], { level: "{{n}}" }, { dataset })
    const { call, act } = await episode()
    expect(await call("oblige", { to: "throw" })).toEqual({ text: expect.stringMatching(/no good$/), isError: true })
    await expect(act('{"to": "fail"}')).rejects.toThrow(/the service is down/)
    expect(await call("oblige", { to: "hang" }, 0.1)).toEqual({ text: "The call ran out of time.", isError: true })
    expect(JSON.parse((await call("oblige", { to: "tell" })).text)).toEqual({ extra: { from: "row" }, level: 7, n: 7 })
    expect(JSON.parse((await act('{"to": "tell"}', { a: 1 })).observation).extra).toEqual({ a: 1 })
    expect((await act("what makes its parser throw")).observation.invalid_reason).toMatch(/No valid tool/)
    expect(await act('{"to": "show"}')).toEqual({
      observation: { obs: "a <image> b [image]", image: [urlOf(picture)], reward: 0.5 },
      done: true,
      valid: false,
    })
  })

  it("runs commands in its episode's sandbox, which cannot see its file", async (context) => {
    needs(context, "bubblewrap")
    const folder = folderWith({ [obliging]: OBLIGING[obliging], "open.txt": "seen\n" })
    const episode = await toolbox({ mine: { file: obliging } }, { folder, confines: { mounts: ["."] } })
    const [one, other] = [await episode(), await episode()]
    const sh = async ({ call }, line) => (await call("oblige", { to: "exec", argv: ["sh", "-c", line] })).text
    expect(await sh(one, `cat > kept; cat kept ${folder}/open.txt ${folder}/${obliging}`)).toBe("fedseen\n")
    expect([await sh(one, "ls"), await sh(other, "ls")]).toEqual(["kept\n", ""])
    expect(await sh(one, `ls ${folder}`)).not.toContain("__pycache__")
  })

  it("is counted among the tools that need a confining sandbox, if it says so", async () => {
    expect((await load({ [obliging]: OBLIGING[obliging] }, { file: obliging })).codeTools).toEqual(["oblige"])
  })
})

const BASE = "from .base import BaseTool\nclass T(BaseTool):\n"

it.for([
  ["t.py", "x = 1\ndef run(:\n", {}, /t\.py:2: SyntaxError/],
  ["t.py", "\n\nimport no_such_thing", {}, /t\.py:3: ModuleNotFoundError: .*no_such_thing.*`python`/],
  [
    "t.py",
    `${BASE}  def __init__(self, num_workers):\n    raise ValueError("no key")`,
    {},
    /t\.py:4: ValueError: no key/,
  ],
  ["t.py", `${BASE}  pass`, { colour: 1 }, /t\.py: TypeError: .*'colour'/],
  ["t.py", `${BASE}  pass`, { colour: "{{n}}" }, /a row cannot fill its options/],
  ["t.py", `${BASE}  pass\nclass U(T): pass`, {}, /several tools \(T, U\)/],
  ["t.py", "import os\nprint('dying')\nos._exit(7)", {}, /exited with code 7: dying/],
  ["t.py", "", {}, /neither a function `run` nor/],
  ["t.py", "def run(): pass\ndef parse(): pass", {}, /t\.py: syntax\.usage: is missing/],
  ["t.py", "", { python: "./nowhere" }, /nowhere cannot be started/],
  ["t.py", "", { python: "{{n}}" }, /task\.json:1: mcpServers\.mine\.python: a row cannot fill this/],
  ["t.py", example("shout.py"), { marc: "?" }, /unknown key "marc"\. Did you mean "mark"/],
  ["t.mts", "\nthrow new Error('no key')", {}, /t\.mts:2: no key/],
  ["t.mts", "export default { name: 'a', description: '' }", {}, /t\.mts: run: must be a function/],
  ["t.mts", OBLIGING["tool.mts"], { level: "high" }, /mcpServers\.mine\.level: .*number/],
  ["t.rb", "", {}, /mcpServers\.mine\.file: a tool's file ends in/],
  ["t.py", "", { file: "u.py" }, /mcpServers\.mine\.file: there is no file u\.py/],
])("refuses a broken %s before any work starts (%#)", async ([name, source, options, message]) => {
  const loading = load({ [name]: source }, { file: name, ...options }, { dataset: [{ n: "1" }] })
  await expect(loading).rejects.toThrow(message)
  await expect(loading).rejects.toHaveProperty("_tag", "BadInput")
})
