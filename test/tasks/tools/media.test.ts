import { execFileSync } from "node:child_process"
import { createHash } from "node:crypto"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import sharp from "sharp"
import { describe, expect, it } from "vitest"
import { resize } from "../../../tasks/tools/media/bicubic.ts"
import { fitted, regionOf } from "../../../tasks/tools/media/crop.ts"
import { folderWith, needs } from "../../support/machine.ts"
import { png, urlOf } from "../../support/pictures.ts"
import { toolbox } from "../../support/tools.ts"
import * as cases from "./media-cases.ts"

const { bytesIn, cut, picture, toolCall, wav } = cases

const open = (builtin, files, options = {}, task = {}) =>
  toolbox({ tool: { builtin, ...options } }, { sandbox: "process", folder: folderWith(files), ...task })

const fault = (message) => ({ _tag: "Fault", message: expect.stringMatching(message) })

const colourOf = async (url) => (await sharp(bytesIn(url)).stats()).channels.map(({ mean }) => Math.round(mean / 50))

describe("pixel_reasoner", () => {
  const whole = (target_image) => ({ bbox_2d: [0, 0, 1, 1], target_image })

  it("answers as VerlTool does", async () => {
    const files = await cases.pictures()
    const { act } = await (await open("pixel_reasoner", files))()
    for (const [action, text] of cases.pixelCases)
      expect(await act(action, { images: Object.keys(files) }), action).toMatchObject(cases.stepWith(text))
    for (const action of cases.notPixelActions) expect((await act(action)).observation.invalid_reason).toBeDefined()
  })

  it("gives the pixels of the box and its margin", async () => {
    const { call } = await (await open("pixel_reasoner", await cases.pictures(), { images: ["a.png"] }))()
    const { text, images } = await call("crop_image", { bbox_2d: [128.5, 96.5, 224.5, 168.5] })
    expect(text).toBe("Image 2, of 224x168 pixels.")
    const wanted = await picture(640, 480).extract({ left: 64, top: 48, width: 224, height: 168 }).raw().toBuffer()
    const given = await sharp(bytesIn(images[0].data)).raw().toBuffer()
    expect(given.reduce((sum, value, at) => sum + Math.abs(value - wanted[at]), 0) / given.length).toBeLessThan(5)
  })

  it.for([
    [56, 28, "03ff7fc0bbf4"],
    [12, 28, "49c916336c49"],
    [12, 23, "828a2782a6a3"],
  ])("resizes to %ix%i as Pillow does, to the bit", async ([width, height, pillows]) => {
    const pixels = Uint8Array.from({ length: 37 * 23 * 3 }, (_, at) => (at * at) % 251)
    const resized = await Effect.runPromise(resize(pixels, { width: 37, height: 23 }, { width, height }))
    expect(createHash("sha1").update(resized).digest("hex").slice(0, 12)).toBe(pillows)
  })

  it("caps the margin at 600 pixels, and keeps an area within its bounds", () => {
    const area = { minPixels: 3136, maxPixels: 5120 * 784 }
    expect(regionOf([4096, 50, 4096, 60], { width: 8192, height: 100 }).success).toMatchObject({
      left: 3496,
      width: 1200,
    })
    expect(fitted({ width: 6400, height: 1500 }, area)).toEqual({ width: 4116, height: 952 })
    expect(fitted({ width: 70, height: 126 }, area)).toEqual({ width: 56, height: 112 })
    expect(fitted({ width: 2 ** 24, height: 1 }, area).height).toBe(28)
  })

  it("takes the instruction's images and frames, and keeps each episode's outputs to itself", async () => {
    const files = { "red.png": png(56, 56, [250, 0, 0]), "green.png": png(84, 56, [0, 250, 0]) }
    const content = [
      { type: "image_url", image_url: { url: "red.png" } },
      { type: "video", frames: ["green.png", urlOf(png(56, 56, [0, 0, 250]))] },
    ]
    const episode = await open("pixel_reasoner", files, {}, { instruction: [{ role: "user", content }] })
    const [one, other] = [await episode(), await episode()]
    const { observation } = await one.act(toolCall("select_frames", { target_frames: [2, 3, 1] }))
    expect(observation.obs).toBe(
      "Here are the selected frames. (Frame Size: 84x56, Numbered 1 to 3):<image><image><image>",
    )
    expect((await Promise.all(observation.image.map(colourOf))).map(String)).toEqual(["0,5,0", "0,0,5", "5,0,0"])
    const { text, images } = await one.call("select_frames", { target_frames: [5, 4] })
    expect([text, await colourOf(images[0].data)]).toEqual(["Images 7 to 8.", [0, 0, 5]])
    expect(await other.call("crop_image", whole(4))).toMatchObject({
      isError: true,
      text: expect.stringContaining("(3)"),
    })
  })

  it("crops a photograph as it is shown, and puts white behind what is clear", async () => {
    const files = {
      "turned.jpg": await picture(112, 56).withMetadata({ orientation: 6 }).jpeg().toBuffer(),
      "clear.png": await sharp({ create: { width: 56, height: 56, channels: 4, background: "#0000" } })
        .png()
        .toBuffer(),
    }
    const { call } = await (await open("pixel_reasoner", files, { images: Object.keys(files) }))()
    expect((await call("crop_image", whole(1))).text).toBe("Image 3, of 56x112 pixels.")
    expect(await colourOf((await call("crop_image", whole(2))).images[0].data)).toEqual([5, 5, 5])
  })

  it("tells the agent of its limits", async () => {
    const options = { images: ["a.png"], frames: 2, keptBytes: "20k" }
    const { call } = await (await open("pixel_reasoner", await cases.pictures(), options))()
    expect((await call("select_frames", { target_frames: [1, 1, 1] })).text).toContain("At most 2")
    expect(await call("crop_image", whole(1))).toMatchObject({
      isError: true,
      text: expect.stringContaining("no room"),
    })
    expect((await call("crop_image", { bbox_2d: [900, 0, 990, 9] })).text).toContain("holds no part")
    const small = async () => (await call("crop_image", { bbox_2d: [0, 0, 160, 120] })).text
    expect(await small()).toMatch(/^Image 2,/)
    await expect.poll(small, { interval: 1 }).toContain("no room")
  })

  it("faults on a file that is missing, damaged or too large, and finds a bad option at once", async () => {
    const files = { "cut.png": png(300, 300).subarray(0, 200), "bomb.png": png(9000, 9000, [0, 0, 0], { rows: 1 }) }
    const episode = await open("pixel_reasoner", files)
    const crop = async (images) => (await episode()).act(toolCall("zoom_in", whole(1)), { images })
    await expect(crop(["gone.png"])).rejects.toMatchObject(fault(/^gone.png cannot be used: ENOENT/))
    await expect(crop(["cut.png"])).rejects.toMatchObject(fault(/^cut.png cannot be used/))
    await expect(crop(["bomb.png"])).rejects.toMatchObject(fault(/pixel limit/))
    await expect(crop(["."])).rejects.toMatchObject(fault(/not a file/))
    await expect(crop([7])).rejects.toMatchObject(fault(/must list paths/))
    await expect(open("pixel_reasoner", {}, { images: ["gone.png"] })).rejects.toThrow(/images\[0\]: .* does not exist/)
  })
})

describe("audio_crop", () => {
  const samplesOf = (url) => [...new Int16Array(Uint8Array.from(bytesIn(url).subarray(44)).buffer)]
  const stretch = (from, count) => Array.from({ length: count }, (_, at) => Math.floor(cases.noise(from + at) * 32768))

  it("answers as VerlTool does", async () => {
    const { act } = await (await open("audio_crop", { "a.wav": wav(), "b.wav": wav({ channels: 2 }) }))()
    expect((await act(cut([0, 1]))).observation).toBe("No audio sources supplied for cropping.")
    for (const [action, text] of cases.audioCases)
      expect(await act(action, { audios: ["a.wav", { audio: "b.wav" }] }), action).toMatchObject(cases.stepWith(text))
    for (const action of cases.notAudioActions) expect((await act(action)).observation.invalid_reason).toBeDefined()
  })

  it.for([
    [{ bits: 16, channels: 2 }, 0],
    [{ bits: 8 }, 255],
    [{ bits: 24 }, 0],
    [{ bits: 32 }, 0],
    [{ bits: 32, float: true }, 1],
    [{ bits: 64, float: true }, 1],
  ])("cuts the right samples of %j with no other program, and cuts a clip again", async ([format, error]) => {
    const { channels = 1 } = format
    const { call } = await (
      await open("audio_crop", { "a.wav": wav(format) }, { audios: "a.wav", ffmpeg: "no-such" })
    )()
    await call("audio_crop", { time_window: [1, 4] })
    const { text, audio } = await call("audio_crop", { time_window: [0.5, 1.5], target_audio: 2 })
    expect(text).toBe("Sound 3: 0.50s - 1.50s of sound 2.")
    const [given, wanted] = [samplesOf(audio), stretch(12_000 * channels, 8000 * channels)]
    expect(given.length).toBe(wanted.length)
    expect(Math.max(...given.map((value, at) => Math.abs(value - wanted[at])))).toBeLessThanOrEqual(error)
  })

  it("reads other formats through ffmpeg, from a file or a URL", async (context) => {
    needs(context, "ffmpeg")
    const cwd = folderWith({ "a.wav": wav({ seconds: 20 }), "list.ffconcat": "ffconcat version 1.0\nfile a.wav\n" })
    execFileSync("ffmpeg", ["-v", "error", "-i", "a.wav", "a.flac", "-c:a", "alac", "a.m4a"], { cwd })
    const audios = ["a.flac", `data:audio/mp4;base64,${readFileSync(join(cwd, "a.m4a"), "base64")}`, "list.ffconcat"]
    const { act } = await (
      await toolbox({ tool: { builtin: "audio_crop", audios } }, { sandbox: "process", folder: cwd })
    )()
    for (const number of [1, 2])
      expect(samplesOf((await act(cut([1, 2], number))).observation.audio)).toEqual(stretch(8000, 8000))
    await expect(act(cut([1, 2], 3))).rejects.toMatchObject(fault(/ffmpeg exited with code \d+: .*whitelist/))
  })

  it("faults where a file cannot be read, and tells the agent when there is no room", async () => {
    const files = { "a.mp3": "ID3", "a.wav": wav(), slow: "#!/bin/sh\nsleep 600" }
    const crop = async (options) => (await (await open("audio_crop", files, options))()).act(cut([0, 4]))
    await expect(crop({ audios: "a.mp3", ffmpeg: "no-such" })).rejects.toMatchObject(
      fault(/no-such, .* is not on PATH/),
    )
    await expect(crop({ audios: "a.mp3", ffmpeg: "./slow", seconds: 0.1 })).rejects.toMatchObject(fault(/not decoded/))
    expect((await crop({ audios: "a.wav", keptBytes: "10k" })).observation).toMatch(/^Audio crop failed: .* no room/)
  })
})
