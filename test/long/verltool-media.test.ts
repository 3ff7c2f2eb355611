/** The media tools against a real VerlTool server, whose Python needs pillow and soundfile. */
import { execFileSync } from "node:child_process"
import { join } from "node:path"
import * as fc from "fast-check"
import sharp from "sharp"
import { expect, it } from "vitest"
import { folderWith, needs } from "../support/machine.ts"
import { toolbox } from "../support/tools.ts"
import { verlTool } from "../support/verltool.ts"
import * as cases from "../tasks/tools/media-cases.ts"

const { bytesIn, cut, picture, toolCall, wav } = cases

/** Its image code is imported beside its trainer's, which it does not call. */
const WITHOUT_TORCH = `
import os, sys, types, verl_tool
from unittest.mock import MagicMock
for name in "torch torchvision torchvision.transforms verl verl.utils verl.utils.dataset verl.utils.dataset.vision_utils".split():
    sys.modules[name] = MagicMock()
sys.modules["torch"].Tensor = type("Tensor", (), {})
loop = sys.modules["verl_tool.agent_loop"] = types.ModuleType("verl_tool.agent_loop")
loop.__path__ = [os.path.join(list(verl_tool.__path__)[0], "agent_loop")]`

async function both(builtin, files, options) {
  const folder = folderWith(files)
  const [theirs, episode] = await Promise.all([verlTool(builtin, options), toolbox({ tool: { builtin } })])
  let count = 0
  async function start(extra) {
    const [ours, id] = [await episode(), `t${count++}`]
    return (action) => Promise.all([ours.act(action, extra), theirs.act(id, action, extra)])
  }
  return { start, paths: Object.keys(files).map((name) => join(folder, name)) }
}

/** The mean difference of a pixel's colours, of 255. */
async function distance(...urls) {
  const [a, b] = await Promise.all(urls.map((url) => sharp(bytesIn(url)).raw().toBuffer({ resolveWithObject: true })))
  expect(a.info).toEqual(b.info)
  return a.data.reduce((sum, value, at) => sum + Math.abs(value - b.data[at]), 0) / a.data.length
}

const worded = ({ observation, ...step }) => ({ ...step, text: observation.obs ?? observation })

it("crops images as VerlTool does", async (context) => {
  needs(context, "verltool")
  const files = {
    ...(await cases.pictures()),
    "large.jpg": await picture(6400, 1500).jpeg().toBuffer(),
    "clear.png": await picture(300, 200, 4).png().toBuffer(),
    "grey.png": await picture(300, 200).toColourspace("b-w").png().toBuffer(),
    "palette.gif": await picture(300, 200).gif().toBuffer(),
    "lossy.webp": await picture(300, 200).webp().toBuffer(),
  }
  const { start, paths } = await both("pixel_reasoner", files, { before: WITHOUT_TORCH })
  const distances = []
  async function compare(act, action) {
    const [ours, theirs] = await act(action)
    expect(worded(ours), action).toEqual(worded(theirs))
    expect(Object.keys(ours.observation)).toEqual(Object.keys(theirs.observation))
    if (ours.valid) distances.push(await distance(ours.observation.image, theirs.observation.image))
    return theirs
  }

  const act = await start({ images: paths.slice(0, 3) })
  for (const [action, text] of cases.pixelCases) expect(await compare(act, action)).toMatchObject(cases.stepWith(text))
  for (const action of cases.notPixelActions) expect((await act(action))[0]).toEqual((await act(action))[1])

  const wide = await start({ images: [...paths, `data:image/jpeg;base64,${files["b.jpg"].toString("base64")}`] })
  const share = fc.integer({ min: 0, max: 999 }).map((value) => value / 1000)
  const boxes = await fc.sample(fc.tuple(share, share, share, share, fc.boolean()), { seed: 1, numRuns: 180 })
  for (const [index, [a, b, c, d, inPixels]] of boxes.entries()) {
    const box = [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)]
    const { width = 333, height = 517 } = paths[index % 9] ? await sharp(paths[index % 9]).metadata() : {}
    const bbox_2d = inPixels ? box.map((value, at) => value * (at % 2 ? height : width)) : box
    await compare(wide, toolCall("zoom_in", { bbox_2d, target_image: (index % 9) + 1 }))
  }
  expect(Math.max(...distances)).toBeLessThan(2)
  expect(distances.filter((each) => each === 0).length).toBeGreaterThan(distances.length / 2)

  // The differences. VerlTool reads [0, 0, 1, 1] as pixels, and so gives only the corner of a frame.
  const frames = await start({ images: paths })
  const [, whole] = await frames(toolCall("zoom_in", { bbox_2d: [0, 0, 640, 480], target_image: 1 }))
  const [ours, theirs] = await frames(toolCall("select_frames", { target_frames: [1, 2] }))
  const heading = (size) => `Here are the selected frames. (Frame Size: ${size}, Numbered 1 to 2):<image><image>`
  expect([ours, theirs].map(({ observation }) => observation.obs)).toEqual([heading("644x476"), heading("56x56")])
  expect(await distance(ours.observation.image[0], whole.observation.image)).toBeLessThan(1)
  const texts = async (act, bbox_2d) =>
    (await act(toolCall("zoom_in", { bbox_2d, target_image: 1 }))).map((step) => worded(step).text)
  expect(await texts(frames, [0, 0, 1, 1])).toEqual(["644x476", "56x56"].map((each) => expect.stringContaining(each)))
  expect(await texts(frames, [900, 0, 990, 400])).toEqual(
    [/by zero/, /^Here is/].map((each) => expect.stringMatching(each)),
  )
  const png = await start({ images: [`data:image/png;base64,${files["a.png"].toString("base64")}`] })
  expect(await texts(png, [9, 9, 99, 99])).toEqual(
    [/^Here is/, /^Processing error/].map((each) => expect.stringMatching(each)),
  )
  const turned = await picture(112, 56).withMetadata({ orientation: 6 }).jpeg().toBuffer()
  const photo = await start({ images: [`data:image/jpeg;base64,${turned.toString("base64")}`] })
  expect((await texts(photo, [0, 0, 999, 999])).join()).toMatch(/56x112.*112x56/s)
  const notANumber = await frames(toolCall("zoom_in", '{"bbox_2d": NaN, "target_image": 1}'))
  expect(notANumber.map(({ observation }) => typeof observation)).toEqual(["object", "string"])
})

it("crops sounds as VerlTool does, to the byte", async (context) => {
  needs(context, "verltool", "ffmpeg")
  const loud = (index) => 1.5 * cases.noise(index)
  const files = {
    "a.wav": wav(),
    "stereo.wav": wav({ channels: 2, rate: 44100 }),
    ...Object.fromEntries([8, 24, 32].map((bits) => [`${bits}.wav`, wav({ bits })])),
    ...Object.fromEntries([32, 64].map((bits) => [`f${bits}.wav`, wav({ bits, float: true, sample: loud })])),
  }
  const { start, paths } = await both("audio_crop", files)
  const convert = (name, ...flags) => {
    execFileSync("ffmpeg", ["-v", "error", "-i", paths[1], ...flags, `${paths[1]}.${name}`])
    return `${paths[1]}.${name}`
  }

  const act = await start({ audios: paths.slice(0, 2) })
  for (const [action, text] of cases.audioCases) {
    const [ours, theirs] = await act(action)
    expect(ours).toEqual(theirs)
    expect(theirs).toMatchObject(cases.stepWith(text))
  }
  for (const action of cases.notAudioActions) expect((await act(action))[0]).toEqual((await act(action))[1])
  expect((await (await start({}))(cut([0, 2]))).map(worded)).toEqual(
    Array(2).fill({ text: "No audio sources supplied for cropping.", done: false, valid: false }),
  )

  const audios = [
    ...paths,
    ...[convert("flac"), convert("aiff"), convert("law.wav", "-c:a", "pcm_mulaw"), convert("6.wav", "-ac", "6")],
    { audio: `file://${paths[0]}` },
    { audio_url: `data:audio/wav;base64,${files["a.wav"].toString("base64")}` },
  ]
  const wide = await start({ audios })
  const time = fc.integer({ min: -8000, max: 72_000 }).map((value) => value / 16_000)
  for (const [index, window] of (await fc.sample(fc.tuple(time, time), { seed: 1, numRuns: 130 })).entries()) {
    const action = cut(
      window.toSorted((a, b) => a - b),
      (index % audios.length) + 1,
    )
    const [ours, theirs] = await wide(action)
    expect(worded(ours), action).toEqual(worded(theirs))
    expect(ours.observation.audio === theirs.observation.audio, action).toBe(true)
  }

  // Two decoders of a lossy format round differently.
  for (const lossy of [convert("mp3"), convert("ogg")]) {
    const steps = await (await start({ audios: [lossy] }))(cut([1, 3]))
    const [a, b] = steps.map(({ observation }) => new Int16Array(Uint8Array.from(bytesIn(observation.audio)).buffer))
    expect(a.length).toBe(b.length)
    expect(a.reduce((most, value, at) => Math.max(most, Math.abs(value - b[at])), 0)).toBeLessThanOrEqual(1)
  }

  // The differences: VerlTool forgets its clips, and does not read the field that its own trainer sends.
  expect((await act(cut([0, 1], 3))).map(({ valid }) => valid)).toEqual([true, false])
  expect((await (await start({ audio: [paths[0]] }))(cut([0, 1]))).map(({ valid }) => valid)).toEqual([true, false])
})
