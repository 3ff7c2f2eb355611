/** The table in docs/episodes.md, row by row, on real servers in real sandboxes. */
import * as Effect from "effect/Effect"
import { beforeEach, describe, expect, it } from "vitest"
import { engineFault } from "../../../core/errors.ts"
import { Unavailable } from "../../../core/task/functions.ts"
import { remoteMcp } from "../../support/http.ts"
import { FIRST_PROCESS, inSandboxesOf, needs } from "../../support/machine.ts"
import { CONFINING, KINDS, playIn, sh, withShell } from "../../support/sandboxed.ts"
import { call, observations, playFile, scripted } from "../../support/scripted.ts"

const saysDone = { evaluators: [{ type: "answer", equals: "done" }] }
const scored = (reward, stop = "answered") => ({ reward, stop, fault: null, retried: [] })
const faulted = (by, message) => ({
  reward: null,
  stop: "fault",
  fault: { by, message: expect.stringMatching(message) },
})

/** Kills a process of this test's, as an operator or the kernel might, and lets the news arrive. */
const killFromOutside = (matches) =>
  Effect.suspend(() => {
    const victims = inSandboxesOf(process.pid).filter(({ command }) => matches.test(command))
    expect(victims).not.toEqual([])
    for (const { pid } of victims) process.kill(pid, "SIGKILL")
    return Effect.sleep("2 seconds")
  })

const SERVER = /^\S*node \S*shell-server/

describe.for(KINDS)("in %s", (kind) => {
  beforeEach((test) => needs(test, kind))
  const play = (file, script, options) => playIn(kind, { ...saysDone, ...file }, script, options)

  describe("the agent is told of a bad call, and the episode is scored", () => {
    it.for([
      ["a malformed call", "<tool_call>{oops</tool_call>", /Malformed call/],
      ["arguments that are no object", call("sh", [1]), /must be a JSON object/],
      ["an unknown tool", call("teleport"), /Unknown tool "teleport". The tools are: sh, count/],
      ["a tool's error", sh("echo broken; exit 1"), /^Error: broken/],
      ["a call past its time limit", call("hang"), /ran out of time/, { toolSeconds: 1 }],
      ["a call past its output limit", call("flood", { bytes: 3e6 }), /passed the limit of 1048576 bytes/],
      ["a call that kills its server", call("die"), /"shell" has stopped/],
    ])("%s", async ([, turn, told, limits]) => {
      const { episode } = await play({ limits: { outputBytes: "1M", ...limits } }, [turn, "done"])
      expect(observations(episode)).toEqual([expect.stringMatching(told)])
      expect(episode).toMatchObject(scored(1))
    })

    it("a call past its memory limit", async () => {
      const { episode } = await play({ sandbox: { memory: "256M" } }, [call("count"), call("hog"), "done"])
      expect(observations(episode)).toEqual(["1", expect.stringMatching(/has stopped.*limit on memory/)])
      expect(episode).toMatchObject(scored(1))
    })

    it("a call that passes the memory limit only after it has returned", async () => {
      const server = () => inSandboxesOf(process.pid).filter(({ command }) => SERVER.test(command))
      const untilItIsKilled = Effect.promise(() => expect.poll(server).toEqual([]))
      const script = (turn) => (turn === 0 ? call("hog", { later: true }) : Effect.as(untilItIsKilled, "no"))
      expect((await play({ sandbox: { memory: "256M" } }, script)).episode).toMatchObject(scored(0))
    })

    it("a call that stops a service", async () => {
      const services = { db: { run: ["sh", "-c", "until [ -e stop ]; do sleep 0.05; done"], ready: ["true"] } }
      const script = (turn) => (turn === 0 ? sh("touch stop; sleep 2") : Effect.as(Effect.sleep("1500 millis"), "no"))
      expect((await play({ services }, script)).episode).toMatchObject(scored(0))
    })

    it("and a server that was killed stays so, while one that flooded still answers", async () => {
      const script = [call("flood", { bytes: 3e6 }), call("count"), call("die"), call("count"), "no"]
      const { episode } = await play({ limits: { outputBytes: "1M" } }, script)
      expect(observations(episode).slice(1)).toEqual(["1", ...Array(2).fill(expect.stringMatching(/has stopped/))])
      expect(episode).toMatchObject(scored(0))
    })
  })

  describe("the agent's work breaks an evaluator, and the episode is scored with no retry", () => {
    const runsItsScript = { type: "command", run: ["./script"] }
    const leaves = (line) => sh(`printf '#!/bin/sh\\n%s\\n' '${line}' > script; chmod +x script`)
    it.for([
      ["it fails", leaves("exit 1"), runsItsScript, /code 1/],
      ["it crashes", leaves("kill -SEGV $$"), runsItsScript, /code 139/],
      ["it hangs", leaves("sleep 60"), { ...runsItsScript, seconds: 1 }, /within 1 s/],
      ["its program is gone", sh("true"), runsItsScript, /code 12[67]/],
      ["a function throws", sh("echo '{' > out"), async ({ readFile }) => JSON.parse(await readFile("out")), /^threw/],
      ["a function is given a NUL", "a\0b", async ({ exec, answer }) => (await exec(["echo", answer])).code === 0, /^/],
    ])("%s", async ([, turn, evaluator, reason]) => {
      const { episode } = await play({ evaluators: [evaluator] }, [turn, "done"])
      expect(episode).toMatchObject({ ...scored(0), verdicts: [{ score: 0, reason: expect.stringMatching(reason) }] })
    })

    it("the work folder is removed or locked", async () => {
      const evaluators = [{ type: "command", run: ["test", "-f", "kept"] }]
      const script = [sh('here=$PWD; rm kept; rmdir "$here" || chmod 000 "$here"'), "done"]
      expect((await play({ files: { kept: "" }, evaluators }, script)).episode).toMatchObject(scored(0))
    })
  })

  describe("what is not the agent's doing is a fault, retried and never a reward", () => {
    it("a server that does not start", async () => {
      const mcpServers = { files: { command: "sh", args: ["-c", "echo no such module >&2; exit 7"] } }
      const { episode, error } = await play({ mcpServers }, ["done"])
      expect(episode).toMatchObject(faulted("environment", /Server "files" .* code 7: no such module/))
      expect(episode.retried).toHaveLength(2)
      expect(error.message).toMatch(/1 of the last 1 episodes were faults.*\n.*no such module/)
    })

    it("a server that never answers", async () => {
      const file = { mcpServers: { mute: { command: "sleep", args: [60] } }, limits: { startSeconds: 0.2 } }
      expect((await play(file, ["done"])).episode).toMatchObject(faulted("environment", /"mute" took more than 0.2 s/))
    })

    it("a server that is lost while idle: the retry has a fresh environment", async () => {
      let first = true
      const { episode } = await play({ stateless: true }, (turn) => {
        if (turn === 0) return sh("echo once >> log; cat log")
        const lose = first ? killFromOutside(SERVER) : Effect.void
        first = false
        return Effect.as(lose, "done")
      })
      expect(episode).toMatchObject({
        reward: 1,
        retried: [{ by: "environment", message: expect.stringMatching(/lost/) }],
      })
      expect(observations(episode)).toEqual(["once\n"])
    })

    it("a service that is lost", async () => {
      const services = { db: { run: ["sleep", "61"], ready: ["true"] } }
      const script = () => Effect.as(killFromOutside(/^\S*sleep 61/), "done")
      const { episode } = await play({ services }, script, { faults: { retries: 0 } })
      expect(episode).toMatchObject(faulted("environment", /Service "db" exited/))
    })

    it("a memory limit that the server passes by itself", async () => {
      const { episode } = await play({ sandbox: { memory: "8M" } }, ["done"], { faults: { retries: 0 } })
      expect(episode).toMatchObject(faulted("environment", /memory/))
    })

    it("a prepare hook that fails", async () => {
      const { episode } = await play({ hooks: { prepare: { run: ["false"] } } }, ["done"])
      expect(episode).toMatchObject(faulted("environment", /prepare hook failed: false exited with code 1/))
    })

    it("a prepare hook that kills a server and says nothing", async () => {
      const { episode } = await play({ hooks: { prepare: ({ callTool }) => callTool("die") } }, ["done"], {
        faults: { retries: 0 },
      })
      expect(episode).toMatchObject(faulted("environment", /prepare hook left a server/))
    })

    it("an evaluator that cannot start", async () => {
      const { episode } = await play({ evaluators: [{ type: "command", run: ["no-such-checker"] }] }, ["done"])
      expect(episode).toMatchObject(faulted("evaluator", /no-such-checker: not found/))
    })
  })
})

describe.for(CONFINING)("in %s, which confines", (kind) => {
  beforeEach((test) => needs(test, kind))

  it("an agent that kills all it can cannot end its sandbox", async () => {
    const services = { db: { run: ["sleep", "62"], ready: ["true"] } }
    const evaluators = [{ type: "command", run: ["test", "-f", "tried"] }]
    // The guard keeps this from ever running outside a sandbox.
    const script = [sh('[ "$PWD" = /task ] && touch tried && { kill -TERM 1; kill -9 1; kill -9 -1; }'), "done"]
    const { episode } = await playIn(kind, { services, evaluators }, script)
    expect(observations(episode)).toEqual([expect.stringMatching(/has stopped/)])
    expect(episode).toMatchObject(scored(1))
  })

  it("a sandbox that is lost is a fault, even to an evaluator that swallows errors", async () => {
    const evaluators = [
      async ({ exec }) => {
        await Effect.runPromise(killFromOutside(FIRST_PROCESS))
        return exec(["true"]).then(
          () => true,
          () => false,
        )
      },
    ]
    const { episode } = await playIn(kind, { ...withShell, evaluators }, ["done"], { faults: { retries: 0 } })
    expect(episode).toMatchObject(faulted("environment", /lost|No such container|non running/))
  })
})

describe("with no sandbox", () => {
  const play = (file, engine, options) => Effect.runPromise(playFile({ ...saysDone, ...file }, engine, options))
  const tools = [
    { name: "wait", description: "", run: () => new Promise((done) => setTimeout(done, 40, "x".repeat(100))) },
  ]
  const always = () => call("wait")

  it.for([
    ["the turn limit", { turns: 2 }, {}, "turn_limit"],
    ["the token limit", { tokens: 300 }, {}, "token_limit"],
    ["the time limit", { seconds: 0.1 }, {}, "time_limit"],
    ["a full context", {}, { contextLength: 700 }, "token_limit"],
    ["a prompt that fills the context", {}, { contextLength: 10 }, "token_limit"],
    ["an engine that finds the context full", {}, { generate: () => Effect.succeed(null) }, "token_limit"],
  ])("%s stops the episode, which is scored", async ([, limits, engine, stop]) => {
    const { episode } = await play({ tools, limits, evaluators: [() => 0.5] }, scripted(always, engine))
    expect(episode).toMatchObject(scored(0.5, stop))
    expect(episode.sequences[0].responseIds.length).toBeLessThanOrEqual(limits.tokens ?? 4096)
  })

  it.for([
    ["an engine that fails", { generate: () => engineFault("out of memory") }, /out of memory/],
    ["one that returns nothing", { generate: () => Effect.succeed({ ids: new Int32Array() }) }, /0 tokens/],
    [
      "one whose log-probabilities do not line up",
      { generate: () => Effect.succeed({ ids: Int32Array.of(1, 257), logprobs: Float32Array.of(-1) }) },
      /1 log-probabilities for 2 tokens/,
    ],
  ])("%s is a fault", async ([, engine, message]) => {
    expect((await play({}, scripted([], engine))).episode).toMatchObject(faulted("engine", message))
  })

  it.for([
    ["a judge that is down", () => Promise.reject(new Unavailable("503 from the judge")), /503/],
    ["a score out of range", () => 7, /returned 7/],
  ])("%s is a fault", async ([, evaluator, message]) => {
    const { episode } = await play({ evaluators: [evaluator] }, scripted(["done"]))
    expect(episode).toMatchObject(faulted("evaluator", message))
  })

  it.for([undefined, null, Number.NaN, "", { score: Number.NaN }])(
    "an evaluator that gives %j scores 0",
    async (value) => {
      const { episode } = await play({ evaluators: [() => value] }, scripted(["done"]))
      expect(episode).toMatchObject({ ...scored(0), verdicts: [{ reason: expect.stringMatching(/^gave no score/) }] })
    },
  )

  it("a function that ran out of time cannot act in a later episode", async () => {
    const { url, calls } = await remoteMcp()
    const late = Promise.withResolvers()
    const run = async ({ callTool }) =>
      late.resolve(new Promise((wake) => setTimeout(wake, 300)).then(() => callTool("send")))
    const slow = { name: "slow", description: "", run: (_, context) => run(context).then(() => new Promise(() => {})) }
    await play(
      { mcpServers: { remote: { url, shared: true } }, stateless: true, tools: [slow], limits: { toolSeconds: 0.05 } },
      scripted([call("slow")]),
    )
    await expect(late.promise).rejects.toThrow(/abort/)
    expect(calls).toEqual([])
  })

  it("a remote server that goes down in a call is a fault, not a slow tool", async () => {
    const { url } = await remoteMcp()
    const { episode } = await play({ mcpServers: { remote: { url, shared: true } } }, scripted([call("crash")]))
    expect(episode).toMatchObject(faulted("environment", /cannot be reached/))
  })

  it.for([
    ["is retried after a read-only call", call("add", { a: 1, b: 2 }), ["add", "add", "add"]],
    ["is not retried after any other call", call("send"), ["send"]],
  ])("an episode on a shared server %s", async ([, turn, expected]) => {
    const { url, calls } = await remoteMcp()
    const engine = scripted((number) => (number === 0 ? turn : engineFault("lost")))
    const { episode } = await play({ mcpServers: { remote: { url, shared: true } } }, engine)
    expect(episode).toMatchObject(faulted("engine", /lost/))
    expect(calls).toEqual(expected)
  })
})
