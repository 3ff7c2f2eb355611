/** Files and actions for the media tools, with what VerlTool answers. */
import sharp from "sharp"

export const toolCall = (name, args) =>
  `<tool_call>{"name": "${name}", "arguments": ${typeof args === "string" ? args : JSON.stringify(args)}}</tool_call>`

/** Slopes of colour under a grid of hard edges, so that a shift of one pixel shows. */
export function picture(width, height, channels = 3) {
  const pixels = Buffer.alloc(width * height * channels)
  for (let at = 0; at < width * height; at++) {
    const [x, y] = [at % width, Math.floor(at / width)]
    const light = (Math.floor(x / 11) + Math.floor(y / 7)) % 2 ? 90 : 0
    const colour = [light + (160 * x) / width, light + (160 * y) / height, light + 60, (255 * x) / width]
    pixels.set(colour.slice(0, channels), at * channels)
  }
  return sharp(pixels, { raw: { width, height, channels } })
}

export const bytesIn = (url) => Buffer.from(url.split(",")[1], "base64")

export const pictures = async () => ({
  "a.png": await picture(640, 480).png().toBuffer(),
  "b.jpg": await picture(333, 517).jpeg({ quality: 95 }).toBuffer(),
  "tiny.png": await picture(20, 9).png().toBuffer(),
})

const zoom = (bbox_2d, target_image = 1, name = "zoom_in") => toolCall(name, { bbox_2d, target_image })
const frames = (list) => toolCall("select_frames", `{"target_frames": ${list}}`)
const cropped = (size) => `Here is the cropped image. (Image Size: ${size})\n<image>`
const BAD_BOX = "Invalid bbox_2d format. It should be a list of four numbers."
const BAD_IMAGE = "Invalid target_image index. It should be an integer between 1 and the number of previous images (3)."
const BAD_FRAME =
  "Invalid target_frames indices. Each index should be an integer between 1 and the number of previous images (3)."
const notADict = (type) => `'arguments' should be a dictionary of parameters key-value pairs, got <class '${type}'>.`

/** One episode on `pictures`, in order. */
export const pixelCases = [
  ['<tool_call>{"name": "zoom_in"}</tool_call>', "Missing 'arguments' in the tool call."],
  [toolCall("zoom_in", "[1]"), notADict("list")],
  [toolCall("zoom_in", '"{}"'), notADict("str")],
  [toolCall("zoom_in", "1.0"), notADict("float")],
  [toolCall("zoom_in", "null"), notADict("NoneType")],
  [toolCall("zoom_in", {}), "Missing parameters: bbox_2d, target_image"],
  [toolCall("crop_image", { bbox_2d: [1, 2, 3, 4] }), "Missing parameters: target_image"],
  [zoom([1, 2, 3]), BAD_BOX],
  [zoom("1234"), BAD_BOX],
  [zoom([1, 2, 3, 4], 0), BAD_IMAGE],
  [zoom([1, 2, 3, 4], 4), BAD_IMAGE],
  [zoom([1, 2, 3, 4], "one"), BAD_IMAGE],
  [zoom([1, 2, 3, 4], null), BAD_IMAGE],
  [zoom(["1", 2, 3, 4]), "Error processing image: '<' not supported between instances of 'str' and 'int'"],
  [zoom([0, null, 3, 4]), "Error processing image: '<' not supported between instances of 'NoneType' and 'int'"],
  [zoom([5, "x", 3, 4]), "Error processing image: could not convert string to float: 'x'"],
  [zoom([5, [], 3, 4]), "Error processing image: float() argument must be a string or a real number, not 'list'"],
  [zoom([500, 10, 100, 90]), "Error processing image: Coordinate 'right' is less than 'left'"],
  [zoom([10, 400, 100, 90]), "Error processing image: Coordinate 'lower' is less than 'upper'"],
  [zoom([900, 900, 990, 990]), "Error processing image: division by zero"],
  [toolCall("select_frames", {}), "Missing parameters: target_frames"],
  [frames("1"), "Invalid target_frames format. It should be a list of integers."],
  [frames("[1, 4]"), BAD_FRAME],
  [frames("[1.0]"), BAD_FRAME],
  [frames('["1"]'), BAD_FRAME],
  [frames("[]"), "Error processing frames: list index out of range"],
  [zoom([100, 100, 300, 200]), cropped("336x196")],
  [`Let me see. ${zoom([0.25, 0.25, 0.5, 0.75], 2, "crop_image_normalized")} ${zoom([])}`, cropped("140x364")],
  [zoom([-50, -50, 9000, 9000], "2", "crop_image"), cropped("336x504")],
  [zoom([2, 2, 9, 7], 3.7), cropped("84x56")],
  [zoom([40, "30", 200, 100], 4), cropped("224x112")],
  [zoom([10, 10, 60, 60]).replace("</tool_call>", ""), cropped("112x112")],
]

export const notPixelActions = ["", "zoom_in", toolCall("rotate", {}), "<tool_call>[]</tool_call>", "<tool_call>{"]

/** A WAV file whose samples are `sample(index)`, from -1 to 1. */
export function wav({ seconds = 4, rate = 8000, channels = 1, bits = 16, float = false, sample = noise } = {}) {
  const [width, count] = [bits / 8, seconds * rate * channels]
  const data = Buffer.alloc(count * width)
  for (let index = 0; index < count; index++) {
    const whole = Math.floor(sample(index) * 2 ** (bits - 1))
    if (float) data[bits === 32 ? "writeFloatLE" : "writeDoubleLE"](sample(index), index * width)
    else if (bits === 8) data[index] = whole + 128
    else data.writeIntLE(whole, index * width, width)
  }
  const chunk = (name, body) => {
    const size = Buffer.from(Uint32Array.of(body.length).buffer)
    return Buffer.concat([Buffer.from(name), size, body, Buffer.alloc(body.length % 2)])
  }
  const format = Buffer.from(Uint16Array.of(float ? 3 : 1, channels, 0, 0, 0, 0, channels * width, bits).buffer)
  format.writeUInt32LE(rate, 4)
  format.writeUInt32LE(rate * channels * width, 8)
  const chunks = [chunk("fmt ", format), chunk("note", Buffer.from("odd")), chunk("data", data)]
  return chunk("RIFF", Buffer.concat([Buffer.from("WAVE"), ...chunks]))
}

export const noise = (index) => 0.99 * Math.sin(index * index * 0.001)

export const cut = (time_window, target_audio = 1) => toolCall("audio_crop", { time_window, target_audio })
const wrong = (why) => `Audio crop arguments error: ${why}`
export const clip = (stretch, number = 1) =>
  `<audio>This is the audio clip (${stretch}) from the original audio #${number} according to your request.`

/** One episode on two sounds of four seconds, in order. */
export const audioCases = [
  ['<tool_call>{"name": "audio_crop"}</tool_call>', wrong("time_window must be a list of two numbers.")],
  [cut([1]), wrong("time_window must be a list of two numbers.")],
  [cut([1, "x"]), wrong("time_window values must be numeric.")],
  [cut([null, 2]), wrong("time_window values must be numeric.")],
  [cut([1, "inf"]), wrong("time_window values must be finite.")],
  [cut([2, 2]), wrong("time_window end must be greater than start.")],
  [cut([0, 0.125]), wrong("time_window duration 0.12s is below the minimum 1.00s.")],
  [cut([0, 0.375]), wrong("time_window duration 0.38s is below the minimum 1.00s.")],
  [cut([0, 2], "first"), wrong("target_audio must be an integer.")],
  [toolCall("audio_crop", { time_window: [0, 2] }), wrong("target_audio must be an integer.")],
  [cut([0, 2], 3), wrong("target_audio must be between 1 and 2.")],
  [cut([5, 9]), "Audio crop failed: Cropped segment duration is zero or negative."],
  [
    cut([3.5, 9]),
    "Audio crop failed: Cropped audio is only 0.50s, shorter than the minimum 1.00s required. Please request a longer time window.",
  ],
  [cut([1, 2.5]), clip("1.00s - 2.50s")],
  [`Listen. ${cut([-3, "1.625"], "2")}`, clip("0.00s - 1.62s", 2)],
  [cut([0.0000625, 99], 1.9), clip("0.00s - 4.00s")],
  ['{"tool_name": "audio_crop", "arguments": {"time_window": [1, 2], "target_audio": true}}', clip("1.00s - 2.00s")],
]

export const notAudioActions = ["", toolCall("crop", {}), toolCall("audio_crop", "[]"), "<tool_call>{</tool_call>"]

/** Only a step that succeeded has an object for its observation. */
export const stepWith = (text) =>
  /<image>|<audio>/.test(text)
    ? { observation: { obs: text }, done: false, valid: true }
    : { observation: text, done: false, valid: false }
