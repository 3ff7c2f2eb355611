import { dirname } from "node:path"
import { expect, it } from "vitest"
import { needs } from "../support/machine.ts"
import { toolServer } from "../support/tool-server.ts"
import { verlTool } from "../support/verltool.ts"
import { CODE_CASES, JUDGED_CASES, py, result } from "../tasks/tools/python/cases.ts"

/** Both run the same Python. */
async function both(test, toolType) {
  needs(test, "verltool", "bubblewrap")
  const env = { PATH: `${dirname(process.env.VERLTOOL_PYTHON)}:${process.env.PATH}`, PYTHONUNBUFFERED: "" }
  const servers = await Promise.all([toolServer(["--tool_type", toolType], { env }), verlTool(toolType, { env })])
  return { servers, act: (action, extra) => Promise.all(servers.map(({ act }) => act("one", action, extra))) }
}

it("python_code answers as VerlTool's does, but forbids no words", async (test) => {
  const { act } = await both(test, "python_code")
  for (const [action, extra] of [...CODE_CASES, [py("print('so far', flush=True); __import__('time').sleep(99)")]]) {
    const [ours, theirs] = await act(action, extra)
    expect.soft(ours, action).toEqual(theirs)
  }
  const [ours, theirs] = await act(py("import threading; print(1)"))
  expect([ours.observation, theirs.observation]).toEqual([result("1"), expect.stringContaining("Execution blocked")])
})

it("python_oj answers as VerlTool's does, but passes what that fails by mistake", async (test) => {
  const { act } = await both(test, "python_oj")
  for (const [action, extra] of JUDGED_CASES) {
    const [ours, theirs] = await act(action, extra)
    expect.soft(ours, action).toEqual(theirs)
  }
  for (const public_tests of [["assert True"], { inputs: [""], outputs: ["0.333333"] }]) {
    const passes = (await act(py("print(1 / 3)"), { public_tests })).map(({ done, valid }) => done && valid)
    expect(passes).toEqual([true, false])
  }
})

it("requests of every shape get VerlTool's status and fields", async (test) => {
  const { servers } = await both(test, "base")
  const one = { trajectory_ids: ["a"], actions: ["x"] }
  for (const body of [
    one,
    { ...one, unknown: 1, extra_fields: null },
    { trajectory_ids: ["a", "b", "a"], actions: ["x", "y", "z"], extra_fields: [{}, {}, {}] },
    { ...one, finish: [true], is_last_step: [true] },
    { ...one, is_last_step: [1] },
    one,
    { ...one, finish: [false], extra_fields: [{ finish: true }] },
    one,
    {},
    { trajectory_ids: [], actions: [] },
    { ...one, actions: ["x", "y"] },
    { ...one, actions: [1] },
    { ...one, extra_fields: [{}, {}] },
    { ...one, extra_fields: ["x"] },
  ]) {
    const [ours, theirs] = await Promise.all(
      servers.map(async ({ url }) => {
        const headers = { "content-type": "application/json" }
        const response = await fetch(`${url}/get_observation`, { method: "POST", headers, body: JSON.stringify(body) })
        const { processing_time_ms, queue_time_ms, detail, ...rest } = await response.json()
        const times = [processing_time_ms, queue_time_ms, response.ok && Number(response.headers.get("x-process-time"))]
        return { status: response.status, times: times.map((time) => typeof time), at: detail?.[0].loc, ...rest }
      }),
    )
    expect.soft(ours, JSON.stringify(body)).toEqual(theirs)
  }
  for (const path of ["/health", "/metrics"]) {
    const [ours, theirs] = await Promise.all(servers.map(async ({ url }) => (await fetch(url + path)).json()))
    expect(Object.keys(ours)).toEqual(expect.arrayContaining(Object.keys(theirs)))
  }
})
