/** The quickstart: its rows, and real steps on the real model and server. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { jsonLines, runtimes, start, summaryOf, tiltyard } from "../support/cli.ts"
import { descendantsOf, folderWith, root, stillRunning } from "../support/machine.ts"
import { askPython, SMOL } from "../support/python.ts"

const read = (...path) => jsonLines(readFileSync(join(...path), "utf8"))
const [training, heldOut] = ["rows", "held-out"].map((name) => read(root, `tasks/recipes/quickstart/${name}.jsonl`))

describe("the held-out rows", () => {
  it("are at least 100, with file names that training never shows", () => {
    const stems = (rows) => rows.flatMap(({ file, other }) => [file, other].map((path) => /(\w+)\.\w+$/.exec(path)[1]))
    expect(heldOut.length).toBeGreaterThanOrEqual(100)
    expect(new Set(stems(heldOut)).intersection(new Set(stems(training))).size).toBe(0)
  })

  /** The best score of a policy that tells rows apart only by `sees`, and so makes one `choice` for all that look alike. */
  function ceiling(sees, choice) {
    const best = (alike) =>
      Math.max(
        ...Map.groupBy(alike, choice)
          .values()
          .map(({ length }) => length),
      )
    return [...Map.groupBy(heldOut, sees).values()].reduce((total, alike) => total + best(alike), 0) / heldOut.length
  }

  it("hold a policy that ignores the instruction to 0.6, even if it sees every file", () => {
    const files = ({ from, file, other }) => [`${from}/${file}`, other].sort().join()
    expect(ceiling(files, ({ from, to }) => `${from} ${to}`)).toBeLessThanOrEqual(0.6)
  })

  it("hold a policy that ignores the tool's reply to 0.6", () => {
    const instruction = ({ from, where }) => `${from} ${where}`
    expect(ceiling(instruction, ({ file, to }) => `${file} ${to}`)).toBeLessThanOrEqual(0.6)
  })
})

/** In float32. The trainer and the engine add the same numbers in different orders. */
const TOLERANCE = 1e-3

const WITH_TRANSFORMERS_ALONE = `
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
AutoTokenizer.from_pretrained(given["trained"])
base, trained = (AutoModelForCausalLM.from_pretrained(given[name], dtype=torch.float32) for name in ("base", "trained"))

@torch.no_grad()
def gap(sequence):
    ids, start = torch.tensor(sequence["promptIds"] + sequence["responseIds"]), len(sequence["promptIds"])
    logprobs = trained(ids[None]).logits[0, start - 1 : -1].log_softmax(-1).gather(1, ids[start:, None])
    rows = zip(logprobs.flatten().tolist(), sequence["logprobs"], sequence["mask"])
    return max(abs(ours - theirs) for ours, theirs, sampled in rows if sampled)

result = {
    "changed": sum(not torch.equal(a, b) for a, b in zip(base.parameters(), trained.parameters())),
    "after": max(map(gap, given["after"])),
    "before": max(map(gap, given["before"])),
}`

it("takes two steps that change the weights, on the tokens that were sampled", { timeout: 1_200_000 }, async () => {
  // test/long has steps of full size.
  const folder = folderWith({ "fewer.yaml": "{ heldOutTasks: 4, groups: 2 }" })
  const out = join(folder, "run")
  const flags = ["--steps", "2", "--config", join(folder, "fewer.yaml"), "--out", out, "--json"]
  const summary = await summaryOf(start(["npm", "start", "-s", "--", ...flags]).done)
  expect(summary).toMatchObject({ updates: 2, heldOut: [{ step: 0 }, { step: 2 }] })
  expect(summary.faults).toEqual({ environment: 0, engine: 0, evaluator: 0 })
  for (const { maxLogprobGap } of read(out, "steps.jsonl")) expect(maxLogprobGap).toBeLessThan(TOLERANCE)

  const episodes = jsonLines((await tiltyard(["export", out])).stdout)
  const sampledAt = (step) =>
    episodes.filter((each) => each.split === "heldOut" && each.step === step).flatMap(({ sequences }) => sequences)
  const given = { base: SMOL, trained: summary.model, before: sampledAt(0), after: sampledAt(2) }
  const { changed, before, after } = await askPython(WITH_TRANSFORMERS_ALONE, given)
  expect(changed).toBeGreaterThan(0)
  // The saved model is the one that sampled last, and is no longer the one that the warm start left.
  expect(after).toBeLessThan(TOLERANCE)
  expect(before).toBeGreaterThan(10 * TOLERANCE)
})

it("`prepare` fetches the server and the model", { timeout: 600_000 }, async () => {
  const { kinds, model } = await summaryOf(tiltyard(["prepare", "--json"]))
  expect(kinds).toBe(1)
  expect(readdirSync(model)).toContain("model.safetensors")
})

it("leaves no process after Ctrl-C in training", { timeout: 600_000 }, async () => {
  const { pid, output, done } = start([...runtimes.bun, "train"], { cwd: folderWith() })
  await expect.poll(() => output.stderr, { timeout: 590_000 }).toMatch(/warm start 1\//)
  const started = descendantsOf(pid)
  expect(started.map(({ command }) => command).join()).toMatch(/tiltyard\.local.*mcp-server-filesystem/)
  process.kill(-pid, "SIGINT")
  expect((await done).code).toBe(130)
  expect(stillRunning(started)).toEqual([])
})
