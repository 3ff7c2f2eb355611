/** Tools' images on the way to a mock of the chat API. */
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { openaiEngine } from "../../../providers/engines/openai.ts"
import { jsonApi } from "../../support/http.ts"
import { onPlatform } from "../../support/machine.ts"
import { png, urlOf } from "../../support/pictures.ts"
import { playFile } from "../../support/scripted.ts"

const picture = png(8, 8)
const tools = [{ name: "look", description: "Looks.", run: () => ({ text: "Here:", images: [{ data: picture }] }) }]
const calls = ["a", "b"].map((id) => ({ id, function: { name: "look", arguments: "{}" } }))

async function play(refuse = () => undefined) {
  const { url, requests } = await jsonApi(({ body }) => {
    const message = body.messages.length === 1 ? { tool_calls: calls } : { content: "done" }
    return refuse(JSON.stringify(body)) || { choices: [{ message }] }
  })
  const engine = openaiEngine({ engineUrl: url, model: "m" })
  const { episode } = await onPlatform(Effect.flatMap(engine, (api) => playFile({ tools }, api)))
  return { episode, sent: requests.at(-1).body.messages.slice(2) }
}

it("sends a turn's images after all its results, as the user's", async () => {
  const shown = (text) => [
    { type: "text", text },
    { type: "image_url", image_url: { url: urlOf(picture) } },
  ]
  expect((await play()).sent).toEqual([
    { role: "tool", tool_call_id: "a", content: "Here:\n[image 1]" },
    { role: "tool", tool_call_id: "b", content: "Here:\n[image 2]" },
    { role: "user", content: [...shown("[image 1]"), ...shown("[image 2]")] },
  ])
})

it("goes on without them for a model that takes only text, and for no other refusal", async () => {
  const refusing = (error) => play((body) => body.includes("image_url") && [400, { error }])
  const { episode, sent } = await refusing("m is not a multimodal model")
  expect(episode).toMatchObject({ reward: 1, retried: [] })
  expect(sent.map(({ content }) => content)).toEqual(Array(2).fill("Here:\n[image/png, not shown]"))
  expect((await refusing("no credit")).episode.fault.message).toMatch(/no credit/)
})
