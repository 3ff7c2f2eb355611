import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { jsonLines, runtimes } from "../support/cli.ts"
import { folderWith, root } from "../support/machine.ts"
import { png } from "../support/pictures.ts"

function trying(args, { input = "", cwd = join(root, "examples/tools"), runtime = "bun" } = {}) {
  const [program, ...words] = runtimes[runtime]
  return spawnSync(program, [...words, "try", ...args, "--sandbox", "process"], { cwd, input, encoding: "utf8" })
}

it("lists a tool, found by its bare name", () => {
  expect(trying(["shout"]).stdout).toMatch(
    /^MCP tool: shout\n.*\n {2}Arguments: \{.*\n\nText syntax: shout\n.*\n {2}Stops/,
  )
})

it("makes the calls on standard input in one episode", () => {
  const input = '<shout>a</shout>\n\n{"text": "b"}\r\nshout {"text": "c"}\n"<shout>d\\ne</shout>"\nnothing'
  const { stdout } = trying(["shout.py", "--set", "mark=?", "--json"], { input, runtime: "deno" })
  expect(jsonLines(stdout)).toMatchObject([
    { observation: "\n<heard>A?</heard>\n" },
    { text: "B??" },
    { text: "C???" },
    { observation: "\n<heard>D\nE????</heard>\n" },
    { valid: false },
  ])
})

it("passes extra fields, and saves images without writing over any", () => {
  const picture = png(3, 2)
  const run = `(_, { extra }) => ({ text: extra.word, images: [{ data: "${picture.toString("base64")}" }] })`
  const cwd = folderWith({
    "t.mts": `export default { name: "t", description: "", run: ${run} }`,
    "out/image-1.png": "mine",
  })
  const done = trying(["t", "--arguments", "{}", "--extra", '{"word": "hi"}', "--out", "out"], { cwd })
  expect(done).toMatchObject({ status: 0, stdout: "hi\n", stderr: "(image/png, 3x2: out/image-2.png)\n" })
  expect(readFileSync(join(cwd, "out/image-2.png"))).toEqual(picture)
  const nowhere = trying(["t", "--arguments", "{}", "--extra", '{"word": "hi"}', "--out", "/proc/none"], {
    cwd,
    runtime: "node",
  })
  expect(nowhere).toMatchObject({ status: 1, stderr: expect.stringContaining("--out: ") })
})

it.for(Object.keys(runtimes))("names the line of a broken file, on %s", (runtime) => {
  const cwd = folderWith({ "t.mts": "\n\nconst = 1\n" })
  expect(trying(["t.mts"], { cwd, runtime })).toMatchObject({ status: 2, stderr: expect.stringContaining("t.mts:3: ") })
})

it("tells bad flags from a tool that is down", () => {
  const run = '() => { throw Object.assign(new Error("it is down"), { name: "Unavailable" }) }'
  const cwd = folderWith({ "t.mts": `export default { name: "t", description: "", run: ${run} }` })
  expect(trying(["t", "--arguments", "[]"], { cwd })).toMatchObject({
    status: 2,
    stderr: "--arguments takes a JSON object.\n",
  })
  expect(trying(["t", "--arguments", "{}"], { cwd })).toMatchObject({ status: 1, stderr: "it is down\n" })
})
