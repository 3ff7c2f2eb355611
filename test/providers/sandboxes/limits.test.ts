/** A tool that runs wild costs only its own episode, which is scored. */
import * as Effect from "effect/Effect"
import { beforeEach, describe, expect, it } from "vitest"
import { Sandboxes } from "../../../core/environment/sandbox.ts"
import { needs, processes } from "../../support/machine.ts"
import { CONFINING, inSandboxes, KINDS, playIn, sh, sleepOf } from "../../support/sandboxed.ts"
import { call, observations } from "../../support/scripted.ts"

describe.for(KINDS)("%s", { timeout: 180_000 }, (kind) => {
  beforeEach((test) => needs(test, kind))

  /** Plays these turns in one episode, beside another that behaves. */
  async function besideAnother(turns, file = {}, seconds = 120) {
    const script = (turn, text) =>
      (text.includes("Be wild") ? turns[turn] : [sh("sleep 2; touch made")][turn]) ?? "done"
    const dataset = [
      { how: "wild", seconds },
      { how: "good", seconds: 120 },
    ]
    const task = { dataset, instruction: "Be {{how}}.", limits: { toolSeconds: "{{seconds}}" }, ...file }
    const { episodes } = await playIn(
      kind,
      { ...task, evaluators: [{ type: "command", run: ["test", "-f", "made"] }] },
      script,
    )
    const [wild, good] = episodes.sort((a, b) => a.task.localeCompare(b.task))
    expect(good).toMatchObject({ reward: 1, retried: [] })
    expect(wild).toMatchObject({ reward: 0, retried: [], fault: null })
    return wild
  }

  it("a gigabyte of output is never held", async () => {
    const before = process.memoryUsage.rss()
    let peak = before
    const watch = setInterval(() => {
      peak = Math.max(peak, process.memoryUsage.rss())
    }, 20)
    const wild = await besideAnother([call("gigabyte"), call("flushed")])
    clearInterval(watch)
    expect(observations(wild)).toEqual([expect.stringMatching(/passed the limit of 8388608 bytes/), "all sent"])
    expect(peak - before).toBeLessThan(400 * 2 ** 20)
  })

  it("forking without end stops at the limit, and nothing of it is left", async () => {
    const line = `node -e 'setInterval(() => require("child_process").spawn("sleep", ["${sleepOf(985).slice(6)}"], { stdio: "ignore" }).on("error", () => {}))'`
    const sleepers = () => processes().filter(({ command }) => command === sleepOf(985)).length
    let peak = 0
    const watch = setInterval(() => {
      peak = Math.max(peak, sleepers())
    }, 500)
    await besideAnother([sh(line)], { sandbox: { processes: 80 } }, 6)
    clearInterval(watch)
    expect(peak).toBeGreaterThan(0)
    expect(peak).toBeLessThan(800)
    await expect.poll(sleepers).toBe(0)
  })

  it("a call that never answers runs out of time", async () => {
    const wild = await besideAnother([call("hang")], {}, 2)
    expect(observations(wild)).toEqual(["Error: The call ran out of time."])
  })

  it("filling the disk ends the sandbox, and its evaluators fail", async () => {
    const fill = "touch made; for n in 1 2 3 4 5 6; do head -c 3000000 /dev/zero > part$n; done"
    const wild = await besideAnother([sh(fill)], { sandbox: { disk: "8M" } })
    expect(wild.verdicts[0].reason).toMatch(/limit on disk/)
  })

  it("a limit on CPU is the kernel's, where it can be", async () => {
    const { cpus } = await inSandboxes(
      kind,
      Effect.map(Sandboxes, ({ enforces }) => enforces),
    )
    if (process.getuid() !== 0 && kind !== "docker") return expect(cpus).toBeUndefined()
    // What it is given over what has passed: an upper bound, which a busy machine cannot break.
    const spin =
      "const t = Date.now(), u = process.cpuUsage(); while (Date.now() - t < 2000); console.log(process.cpuUsage(u).user / 1000 / (Date.now() - t))"
    const { episode } = await playIn(kind, { sandbox: { cpus: 0.25 } }, [sh(`node -e '${spin}'`)])
    expect(Number(observations(episode)[0])).toBeLessThan(0.35)
  })
})

describe.for(CONFINING)("%s", { timeout: 180_000 }, (kind) => {
  it("holds a fork bomb with no limit named", async (test) => {
    needs(test, kind)
    // The guard keeps this from ever running outside a sandbox.
    const bomb = `[ "$PWD" = /task ] && touch tried && sh -c 'f() { f | f & ${sleepOf(984)}; }; f' >/dev/null 2>&1`
    const file = { limits: { toolSeconds: 4 }, evaluators: [{ type: "command", run: ["test", "!", "-f", "tried"] }] }
    expect((await playIn(kind, file, [sh(bomb), call("count")])).episode).toMatchObject({ reward: 0, retried: [] })
    await expect.poll(() => processes().filter(({ command }) => command.includes(sleepOf(984)))).toEqual([])
  })
})
