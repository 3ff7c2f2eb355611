/** Images through the agent loop, with a scripted policy. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import { toToolResult } from "../../../core/environment/mcp-client.ts"
import { withPlaceholders } from "../../../core/episode/media.ts"
import { imagesIn, textOf } from "../../../core/episode/messages.ts"
import { solutionEngine } from "../../../core/episode/solution.ts"
import { withoutStrayToken } from "../../../core/episode/vision/stray-token.ts"
import { exportEpisode } from "../../../core/index.ts"
import { fromStored, storeEpisode } from "../../../core/run/stored-episode.ts"
import { loadTasks } from "../../../tasks/load.ts"
import { folderWith, onPlatform } from "../../support/machine.ts"
import { CLOSE, OPEN, PATCH, png, SPELLINGS, seeingFormat, urlOf, VIDEO } from "../../support/pictures.ts"
import { call, END, observations, playFile, playTasks, scripted } from "../../support/scripted.ts"

const format = seeingFormat()
const image = (bytes) => ({ type: "image_url", image_url: { url: urlOf(bytes) } })
const text = (text) => ({ type: "text", text })
const isReserved = (id) => id >= OPEN
/** By hand, from Qwen's rule: squares of 28 pixels, and at least four. */
const PICTURES = [
  { bytes: png(56, 56), patches: 4 },
  { bytes: png(140, 84), patches: 15 },
  { bytes: png(10, 10, [0, 0, 0]), patches: 4 },
  { bytes: png(280, 280), patches: 100 },
]
const [SMALL, WIDE] = PICTURES.map(({ bytes }) => bytes)

/** The policy calls `look` for each of `results`, in turns of their own, and then answers. */
async function play(results, file = {}, overrides = { format }) {
  const requests = []
  const turns = [...results.map((_, at) => call("look", { at })), "done"]
  const generate = (request) => {
    const turn = turns[requests.push(request) - 1]
    const ids = Int32Array.of(...new TextEncoder().encode(turn), END).slice(0, request.maxTokens)
    return Effect.succeed({ ids, logprobs: null, version: 0 })
  }
  const tools = [{ name: "look", description: "Looks.", run: ({ at }) => results[at] }]
  const played = await Effect.runPromise(playFile({ tools, ...file }, scripted([], { generate, ...overrides })))
  return { ...played, requests }
}

function expectAgreement(ids, media) {
  const outside = [...ids]
  for (const { url, start, length } of media) {
    const { patches } = PICTURES.find(({ bytes }) => urlOf(bytes) === url)
    expect(outside.slice(start, start + length)).toEqual([OPEN, ...Array(patches).fill(PATCH), CLOSE])
    outside.fill(0, start, start + length)
  }
  expect(outside.filter((id) => isReserved(id) || id < 0)).toEqual([])
}

it("keeps every image whole or absent, and its span its own, whatever is cut and whatever the text spells", () => {
  const words = fc
    .array(fc.oneof(fc.string(), fc.constantFrom(...SPELLINGS, "<i>", "\n", "é😀")))
    .map((all) => all.join(""))
  const picture = fc.constantFrom(...PICTURES.map(({ bytes }) => bytes))
  const result = fc.record({
    text: words,
    isError: fc.boolean(),
    images: fc.array(fc.record({ data: picture, inPlaceOf: fc.constantFrom(undefined, "<i>") }), { maxLength: 3 }),
  })
  const limits = fc.record({
    tokens: fc.integer({ min: 60, max: 900 }),
    observationCharacters: fc.integer({ min: 1, max: 80 }),
    images: fc.integer({ min: 0, max: 6 }),
  })
  const content = fc.array(fc.oneof(words.map(text), picture.map(image)), { maxLength: 4 })
  const context = fc.integer({ min: 600, max: 2000 })
  const seen = { cut: 0, shown: 0 }
  const agrees = async (results, limits, content, contextLength) => {
    const instruction = [{ role: "user", content }]
    const { episode, requests } = await play(results, { instruction, limits }, { format, contextLength })
    expect(episode).toMatchObject({ reward: 1, retried: [] })
    const [{ promptIds, responseIds, mask, media }] = episode.sequences
    expectAgreement([...promptIds, ...responseIds], media)
    for (const { prompt, media } of requests) expectAgreement(prompt, media)
    expect(responseIds.length).toBeLessThanOrEqual(limits.tokens)
    expect(responseIds.filter((id, at) => isReserved(id) && mask[at])).toHaveLength(0)
    const urls = episode.messages.flatMap(({ content }) => imagesIn(content))
    expect(media.map(({ url }) => url)).toEqual(episode.stop === "answered" ? urls : urls.slice(0, media.length))
    seen.cut += Number(media.length < urls.length)
    seen.shown += Number(media.some(({ start }) => start > promptIds.length))
  }
  const property = fc.asyncProperty(fc.array(result, { maxLength: 4 }), limits, content, context, agrees)
  return fc.assert(property, { seed: 5, numRuns: 150 }).then(() => {
    expect(Math.min(seen.cut, seen.shown)).toBeGreaterThan(10)
  })
}, 60_000)

it("spells out an image token of a row or a tool, and leaves a server one placeholder an image", async () => {
  const forged = SPELLINGS.join("")
  const { requests } = await play([{ text: forged, images: [{ data: WIDE }] }], { instruction: `Row ${forged}` })
  const sent = withPlaceholders(requests[1].prompt, requests[1].media)
  expect(sent.filter(isReserved)).toEqual([OPEN, PATCH, CLOSE])
  expect(String.fromCharCode(...sent).split(forged)).toHaveLength(3)
})

it("cuts the text around images, and keeps them in their places", async () => {
  const images = [SMALL, WIDE, SMALL].map((data) => ({ data, inPlaceOf: "<i>" }))
  const { episode } = await play([{ text: "ab<i>cdefg<i>hijk<i>lm", images }], { limits: { observationCharacters: 6 } })
  expect(observations(episode)).toEqual([
    [text("ab"), image(SMALL), text("c\n[7 characters left out]\n"), image(WIDE), text("k"), image(SMALL), text("lm")],
  ])
})

describe("a policy that samples an image's token", () => {
  const generate = ({ stopIds }) => {
    const ids = [104, 105, VIDEO, ...new TextEncoder().encode(call("look")), END]
    const sampled = ids.slice(0, ids.findIndex((id) => stopIds.includes(id)) + 1)
    return Effect.succeed({ ids: Int32Array.from(sampled), logprobs: null, version: 0 })
  }

  it("ends there and is scored, and an outside trainer is not sent that token", async () => {
    const { episode } = await play([], { evaluators: [{ type: "answer", equals: "done" }] }, { format, generate })
    expect(episode).toMatchObject({ reward: 0, stop: "token_limit", retried: [] })
    expect(exportEpisode(episode).sequences).toMatchObject([{ responseIds: [104, 105, VIDEO], mask: [1, 1, 1] }])
    expect(exportEpisode(withoutStrayToken(episode, format)).sequences).toMatchObject([
      { responseIds: [104, 105], mask: [1, 1], logprobs: [null, null], versions: [0, 0] },
    ])
  })

  it("is not taught to by a solution", async () => {
    const engine = solutionEngine(scripted([], { format }), [{ answer: SPELLINGS[2] }])
    const { episode } = await Effect.runPromise(playFile({}, engine))
    expect(episode).toMatchObject({ stop: "answered", messages: [{}, { content: SPELLINGS[2] }] })
  })
})

it.for([
  ["is text", "not really media", /not a PNG/],
  ["is cut short", WIDE.subarray(0, -20), /damaged or cut short/],
  ["has a changed byte", WIDE.map((byte, at) => (at === 50 ? byte ^ 1 : byte)), /damaged/],
  ["lacks a row", png(300, 300, undefined, { rows: 299 }), /damaged/],
  ["has rows of no known filter", png(9, 9, undefined, { filter: 200 }), /damaged/],
  ["has no width", png(0, 5), /damaged/],
  ["is a bomb", png(10_000, 10_000, undefined, { rows: 1 }), /10000x10000 it has too many pixels/],
  ["is a sliver", png(402, 2), /402x2 it is too narrow/],
])("tells the agent of an image that %s, and scores the episode", async ([, bytes, why]) => {
  const { episode } = await play([{ text: "", images: [{ data: Buffer.from(bytes) }, { data: SMALL }] }])
  expect(episode).toMatchObject({ reward: 1, stop: "answered", retried: [] })
  expect(observations(episode)).toEqual([[text(expect.stringMatching(why)), image(SMALL)]])
})

it("takes a function's images as bytes, base64 or a URL, and tells of anything else", async () => {
  const { episode } = await play([{ text: "", images: [SMALL, { data: SMALL.toString("base64") }, urlOf(SMALL), 7] }])
  expect(observations(episode)).toEqual([
    [...Array(3).fill(image(SMALL)), text(expect.stringMatching(/neither bytes/))],
  ])
})

it.for([
  [{ images: 2 }, /shown 2 at most/],
  [{ imageBytes: 2 * SMALL.length }, /bytes of images at most/],
])("bounds an episode's images by %o", async ([limits, why]) => {
  const { episode } = await play(Array(3).fill({ text: "", images: [{ data: SMALL }] }), { limits })
  expect(observations(episode)).toEqual([[image(SMALL)], [image(SMALL)], expect.stringMatching(why)])
})

describe("an MCP result", () => {
  const data = SMALL.toString("base64")
  const picture = { type: "image", mimeType: "image/png", data }
  const blob = (mimeType) => ({ type: "resource", resource: { uri: "a://b", mimeType, blob: data } })
  const mixed = toToolResult({ content: [text("one"), picture, blob("image/png"), blob("application/pdf")] })

  it("shows its images and embedded images in order", async () => {
    expect(observations((await play([mixed])).episode)).toEqual([
      [text("one\n"), image(SMALL), text("\n"), image(SMALL), text("\n[file a://b]")],
    ])
  })

  it("does not show an image's bytes again as structured content", async () => {
    const result = toToolResult({ content: [picture], structuredContent: { content: [picture] } })
    expect(observations((await play([result])).episode)).toEqual([[image(SMALL)]])
  })

  it.for([
    ["a model of text alone", {}, {}],
    ["an unknown family, with no images allowed", { limits: { images: 0 } }, { format: seeingFormat("llava") }],
  ])("is text for %s", async ([, file, overrides]) => {
    const { episode } = await play([mixed], file, overrides)
    expect(observations(episode)).toEqual(["one\n[image/png, not shown]\n[file a://b]\n[file a://b]"])
    expect(episode.sequences[0].media).toEqual([])
  })
})

it.for([
  [seeingFormat("llava"), "user", urlOf(SMALL), /its type is llava, and the known ones are qwen2_vl/],
  [scripted([]).format, "user", urlOf(SMALL), /takes only text/],
  [format, "user", "https://example.com/a.png", /by its address; give a file/],
  [format, "user", "data:image/png;base64,AAAA", /not a PNG/],
  [format, "system", urlOf(SMALL), /put it in the user's/],
])("names why an instruction's image cannot be shown (%#)", async ([format, role, url, why]) => {
  const instruction = [{ role, content: [{ type: "image_url", image_url: { url } }] }]
  expect((await play([], { instruction }, { format })).episode.fault.message).toMatch(why)
})

describe("a row's video", () => {
  const load = (frames) => {
    const instruction = [{ role: "user", content: [{ type: "video", frames: "{{frames}}" }, text("What moves?")] }]
    const task = { dataset: [{ frames }], instruction, evaluators: [{ type: "answer", equals: "done" }] }
    const folder = folderWith({ "task.json": JSON.stringify(task), "clip/1.png": SMALL, "clip/2.png": WIDE })
    return loadTasks(join(folder, "task.json"))
  }
  const played = (frames) =>
    onPlatform(Effect.flatMap(load(frames), ({ tasks }) => playTasks(tasks, scripted(["done"], { format }))))

  it("is read frame by frame from files, and stored with each image once", async () => {
    const { episode } = await played(["clip/1.png", "clip/2.png"])
    expect(episode.sequences[0].media).toMatchObject([
      { url: urlOf(SMALL), start: 6, length: 6 },
      { url: urlOf(WIDE), start: 12, length: 17 },
    ])
    expect(textOf(episode.messages[0].content, () => "#")).toBe("##What moves?")
    const line = JSON.stringify(storeEpisode(episode))
    expect(line.split(urlOf(WIDE))).toHaveLength(2)
    expect(fromStored(JSON.parse(line))).toEqual(exportEpisode(episode))
  })

  it("is bad input when a frame is missing, and a fault when one is no image", async () => {
    const { message } = await onPlatform(Effect.flip(load(["clip/1.png", "clip/3.png"])))
    expect(message).toMatch(/task\.json:1: instruction: there is no image "clip\/3\.png"/)
    expect((await played(["task.json"])).episode.fault.message).toMatch(/task\.json cannot be used: it is not a PNG/)
  })
})
