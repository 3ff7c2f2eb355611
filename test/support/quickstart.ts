/** Two steps of `npm start`, checked by transformers alone. */
import { join } from "node:path"
import { expect } from "vitest"
import { jsonLines, readLog, start, summaryOf, tiltyard } from "./cli.ts"
import { folderWith } from "./machine.ts"
import { askPython, SMOL } from "./python.ts"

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

export async function expectTwoSteps(settings) {
  const folder = folderWith({ "settings.json": JSON.stringify(settings) })
  const out = join(folder, "run")
  const flags = ["--steps", "2", "--config", join(folder, "settings.json"), "--out", out, "--json"]
  const summary = await summaryOf(start(["npm", "start", "-s", "--", ...flags]).done)
  expect(summary).toMatchObject({ updates: 2, heldOut: [{ step: 0 }, { step: 2 }] })
  expect(summary.faults).toEqual({ environment: 0, engine: 0, evaluator: 0 })
  for (const { maxLogprobGap } of readLog(out, "steps")) expect(maxLogprobGap).toBeLessThan(TOLERANCE)

  const episodes = jsonLines((await tiltyard(["export", out])).stdout)
  const sampledAt = (step) =>
    episodes.filter((each) => each.split === "heldOut" && each.step === step).flatMap(({ sequences }) => sequences)
  const given = { base: settings.model ?? SMOL, trained: summary.model, before: sampledAt(0), after: sampledAt(2) }
  const { changed, before, after } = await askPython(WITH_TRANSFORMERS_ALONE, given)
  expect(changed).toBeGreaterThan(0)
  // The saved model is the one that sampled last, and is no longer the one that the warm start left.
  expect(after).toBeLessThan(TOLERANCE)
  expect(before).toBeGreaterThan(10 * TOLERANCE)
}
