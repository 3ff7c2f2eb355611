/** The judge's protocol, on a real llama.cpp server. SmolLM2 is far too small to judge well, so no verdict is expected to be right. */
import { join } from "node:path"
import { expect, it } from "vitest"
import { convertFromHub, llamaServer } from "../support/engines/llama-cpp.ts"
import { folderWith, needs } from "../support/machine.ts"
import { SMOL } from "../support/python.ts"
import { playPolicies } from "../support/recipes.ts"

it("gets structured verdicts from llama-server, and scores an answer that fills its context", async (test) => {
  needs(test, "llama")
  const model = join(folderWith(), "smol.gguf")
  await convertFromHub(SMOL, model)
  const url = await llamaServer(model, "--parallel", "1", "--ctx-size", "1024", "--chat-template", "chatml")

  async function verdictOn(answer, standard) {
    const judge = { type: "judge", question: "Which bird hoots?", url, model: "smol", maxTokens: 200, ...standard }
    const task = { instruction: "Go.", limits: { tokens: 50_000 }, evaluators: [judge] }
    const [[{ verdicts }]] = await playPolicies(task, [() => [{ answer }]])
    await test.annotate(JSON.stringify(verdicts))
    return verdicts[0]
  }
  const MISSED = /^the judge works/
  const parameters = { temperature: 0 }
  expect((await verdictOn("An owl.", { equals: "owl", parameters })).reason).not.toMatch(MISSED)
  const rubric = ["Names a bird.", "Is polite."]
  expect((await verdictOn("An owl.", { rubric, parameters })).reason).toMatch(/^missed "|^meets every/)
  expect(await verdictOn("owl 17 ".repeat(2000), { equals: "owl", parameters })).toMatchObject({
    score: 0,
    reason: expect.stringMatching(/^the judge works.*answered 400.*context/),
  })
  await expect(verdictOn("An owl.", { equals: "owl", maxTokens: 2 })).rejects.toThrow(/used up `maxTokens`/)
}, 900_000)
