/** `tiltyard tools`, as VerlTool's users start it. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { asFireReads } from "../../runtimes/cli/fire.ts"
import { openRoll } from "../../runtimes/roll.ts"
import { runtimes, tiltyard } from "../support/cli.ts"
import { makePythonImage } from "../support/image.ts"
import { descendantsOf, folderWith, needs, stillRunning, verltoolReplies } from "../support/machine.ts"
import { toolServer } from "../support/tool-server.ts"
import { clientOf, freePort } from "../support/verltool.ts"

it.for(Object.keys(runtimes))(
  "on %s it gives VerlTool's recorded replies, and kill -9 leaves nothing",
  async (runtime, test) => {
    needs(test, "bubblewrap", "verltoolReplies")
    const TMPDIR = folderWith()
    const { act, pid, done } = await toolServer(
      ["--tool_type", "python_code", "--workers_per_tool=8", "--use_ray=False"],
      { runtime, env: { TMPDIR } },
    )
    for (const { action, ...step } of JSON.parse(readFileSync(verltoolReplies, "utf8")))
      expect(await act("a", action)).toEqual(step)

    const cut = act("a", "<python>os.system('sleep 5432')</python>").catch(() => {})
    await expect.poll(() => descendantsOf(pid).map(({ command }) => command)).toContain("sleep 5432")
    const started = descendantsOf(pid)
    process.kill(pid, "SIGKILL")
    await Promise.all([done, cut])
    const left = () => [...stillRunning(started), ...readdirSync(TMPDIR).filter((name) => name.startsWith("tiltyard"))]
    await expect.poll(left).toEqual([])
  },
)

it("with --use_ray and no Ray, it warns and runs tools here", async (test) => {
  needs(test, "bubblewrap")
  const env = { TILTYARD_RAY_PYTHON: "false" }
  const { act, output } = await toolServer(["--tool_type", "python_code", "--use_ray"], { env })
  expect(output.stderr).toMatch(/despite --use_ray, tools run on this machine.*false exited with code 1/)
  expect(JSON.stringify(await act("a", "<python>print(6 * 7)</python>"))).toContain("42")
})

it("off loopback its URL carries a token, and after a restart a trajectory is lost and not new", async () => {
  const port = String(await freePort())
  const env = { TILTYARD_CACHE: folderWith(), VT_DONE_IF_INVALID: "1" }
  const first = await toolServer(["--host", "0.0.0.0", "--port", port, "--sandbox", "process"], { env })
  const bare = `http://127.0.0.1:${port}`
  const url = bare + new URL(first.url).pathname
  expect(url).toMatch(/\/token\/[\w-]{32}$/)
  expect((await fetch(`${bare}/get_observation`, { method: "POST" })).status).toBe(401)
  expect((await fetch(`${bare}/metrics`)).status).toBe(401)
  expect(await (await fetch(`${bare}/health`)).json()).toEqual({ status: "ok" })
  expect(await (await fetch(`${url}/health`)).json()).toMatchObject({ status: "healthy", tools: ["base", "finish"] })
  for (const id of ["open", "ended"]) await clientOf(url)(id, "x", { is_last_step: id === "ended" })
  process.kill(first.pid, "SIGKILL")
  await first.done

  const second = await toolServer(["--host", "0.0.0.0", "--port", port, "--sandbox", "process"], { env })
  const act = clientOf(bare + new URL(second.url).pathname)
  expect((await act("open", "x")).observation.error).toMatch(/lost when the server stopped/)
  expect((await act("ended", "x")).observation).toBe("Base observation for ended in turn 0")
})

it("in Docker each call gets a container, and with no confining sandbox it runs no code unless told to", async (test) => {
  needs(test, "docker")
  const PATH = `${folderWith({ bwrap: "#!/bin/sh\nexit 1" })}:${process.env.PATH}`
  const image = makePythonImage(folderWith())
  const contained = await toolServer(["--tool_type", "python_code", "--image", image], { env: { PATH } })
  expect(contained.output.stdout).toContain('"sandbox":"docker"')
  const look = "<python>print(os.listdir(), os.path.exists('/.dockerenv')); open('left', 'w')</python>"
  for (const id of ["a", "b"]) expect((await contained.act(id, look)).observation).toContain("[] True")
  process.kill(contained.pid)
  await contained.done

  const env = { PATH, DOCKER_HOST: `unix://${folderWith()}/none` }
  expect(await tiltyard(["tools", "--tool_type", "python_code", "--port", "0"], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/python_code runs the model's code.*--sandbox process/),
  })
  const { act } = await toolServer(["--tool_type", "python_code", "--sandbox", "process", "--done_if_invalid"], { env })
  expect([(await act("a", "<python>print(1)</python>")).observation, (await act("a", "?")).done]).toEqual([
    "\n<result>\n1\n</result>\n",
    true,
  ])
})

it.for([
  [["--tool_type", "python_cod"], 2, /no built-in tool "python_cod".*Did you mean "python_code"/],
  [["--tool_type", "python_code", "--set", "python_code.second=1"], 2, /unknown key "second". Did you mean "seconds"/],
  [
    ["--done_if_invalid", "maybe", "--port", "x"],
    2,
    /--port: must be a whole number.\n--done_if_invalid: must be True or False/,
  ],
  [
    ["--tool_type", "python_code", "--set", "python=python0", "--sandbox", "process"],
    1,
    /python_code does not start: python0: not found/,
  ],
])("%j keeps it from listening", async ([flags, code, message]) => {
  expect(await tiltyard(["tools", ...flags])).toEqual({ code, stdout: "", stderr: expect.stringMatching(message) })
})

it("reads flags as python-fire does", () => {
  const respell = asFireReads({ a_b: { takes: "BOOL" }, "c-d": { takes: "N" } })
  expect(respell(["--a-b", "--c_d", "1", "--a_b", "False", "--noa_b", "--c_d=2", "--e", "--a_b"])).toEqual([
    "--a_b=True",
    "--c-d",
    "1",
    "--a_b",
    "False",
    "--a_b=False",
    "--c-d=2",
    "--e",
    "--a_b=True",
  ])
})

it("the roll of open trajectories stays small, and opens after a cut in mid-line", () => {
  const file = join(folderWith({ roll: `{"version":1}\n["a",${Date.now()}]\n["stale",1]\n["b",17` }), "roll")
  const roll = openRoll(file, expect.unreachable)
  expect(roll.earlier).toEqual(["a"])
  for (let id = 0; id < 3000; id++) {
    roll.add(`\n${id}`)
    if (id !== 2999) roll.remove(`\n${id}`)
  }
  expect(readFileSync(file, "utf8").split("\n").length).toBeLessThan(1100)
  expect(openRoll(file, expect.unreachable).earlier).toEqual(["a", "\n2999"])
})
