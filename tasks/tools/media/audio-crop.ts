/** `audio_crop`: a stretch of a sound, as a WAV file. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import * as z from "zod"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { closedObject } from "../../../core/problems.ts"
import { Seconds } from "../../../core/task/fields.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import type { Extra, Step } from "../../../core/tools/actions.ts"
import { type ActionSyntax, type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { firstBetween, fixed } from "../text.ts"
import { fromJson, isDict, round, toFloat, toInt } from "./python-values.ts"
import { decodingTurns, KeptBytes, type Refused, refuse, refusedStep, Shelf } from "./shelf.ts"
import { readSound } from "./sounds.ts"
import { problemsWith, Sources, unusable } from "./sources.ts"
import { type Sound, writeWav } from "./wav.ts"

const Options = closedObject({
  audios: Sources.optional(),
  ffmpeg: z.string().min(1).default("ffmpeg"),
  seconds: Seconds.default(20),
  keptBytes: KeptBytes,
})

const Given = z.union([
  Sources,
  z.array(
    z.union([
      z.string(),
      z.object({ audio: z.string() }).transform(({ audio }) => audio),
      z.object({ audio_url: z.string() }).transform(({ audio_url }) => audio_url),
    ]),
  ),
])

const audioCropTool = declareTool(
  { name: "audio_crop", description: "Cut a stretch of at least one second out of a sound. It becomes a new sound." },
  z.object({
    time_window: z.array(z.number()).length(2).describe("[start, end], in seconds."),
    target_audio: z.int().default(1).describe("The sound's number, from 1."),
  }),
)

function argumentsIn(action: string): Extra | undefined {
  const call = fromJson(firstBetween(action, /<tool_call>/, /<\/tool_call>/)?.trim() ?? action)
  if (!isDict(call) || (call.name || call.tool_name) !== "audio_crop") return undefined
  const { arguments: args = {} } = call
  return isDict(args) ? args : undefined
}

const syntax: ActionSyntax = {
  usage:
    'Crop an audio segment with <tool_call>{"name": "audio_crop", "arguments": {"target_audio": 1, "time_window": [start_sec, end_sec]}}</tool_call>. Time is measured in seconds and audio indices are 1-based.',
  stops: ["</tool_call>"],
  accepts: (action) => Effect.sync(() => argumentsIn(action) !== undefined),
}

/** Or what is wrong with it. */
function requestOf({ time_window: window, target_audio: target }: Extra, shelf: Shelf) {
  if (!Array.isArray(window) || window.length !== 2) return "time_window must be a list of two numbers."
  const [start, end] = window.map((value) => Result.getOrUndefined(toFloat(value)))
  if (start === undefined || end === undefined) return "time_window values must be numeric."
  if (!Number.isFinite(start) || !Number.isFinite(end)) return "time_window values must be finite."
  if (end <= start) return "time_window end must be greater than start."
  if (end - start < 1) return `time_window duration ${fixed(end - start, 2)}s is below the minimum 1.00s.`
  const number = toInt(target)
  if (number === undefined) return "target_audio must be an integer."
  const source = shelf.at(number)
  return source === undefined ? `target_audio must be between 1 and ${shelf.count}.` : { start, end, number, source }
}

const clip = Effect.fnUntraced(function* (shelf: Shelf, sound: Sound, start: number, end: number) {
  const frame = (seconds: number) => Math.max(0, Math.min(round(seconds * sound.rate), sound.frames))
  const [first, last] = [frame(start), frame(end)]
  const seconds = (frames: number) => `${fixed(frames / sound.rate, 2)}s`
  if (last <= first) return yield* refuse("Cropped segment duration is zero or negative.")
  if (last - first < sound.rate)
    return yield* refuse(
      `Cropped audio is only ${seconds(last - first)}, shorter than the minimum 1.00s required. Please request a longer time window.`,
    )
  yield* shelf.checkRoom((last - first) * sound.channels * 2)
  const audio = `data:audio/wav;base64,${writeWav(sound, first, last).toString("base64")}`
  return { audio, stretch: `${seconds(first)} - ${seconds(last)}`, number: yield* shelf.add([audio]) }
})

export const audioCrop: Builtin<z.output<typeof Options>> = {
  Options,
  check: ({ audios }, folder) => problemsWith("audios", audios, folder),
  open: Effect.fnUntraced(function* (options, site) {
    const inTurn = yield* decodingTurns(site.commons, "audio_crop")

    const cut = Effect.fnUntraced(function* (shelf: Shelf, args: Extra) {
      if (shelf.count === 0) return yield* refuse("No audio sources supplied for cropping.")
      const request = requestOf(args, shelf)
      if (typeof request === "string") return yield* refuse(`Audio crop arguments error: ${request}`)
      const { source, start, end, number: from } = request
      const made = yield* readSound(source, options.ffmpeg, site).pipe(
        // The whole file is read whatever the window, so this is not the agent's doing.
        Effect.timeoutOrElse({
          duration: options.seconds * 1000,
          orElse: () => unusable(source, `it was not decoded within ${options.seconds} seconds.`),
        }),
        Effect.flatMap((sound) => clip(shelf, sound, start, end)),
        Effect.catchTag("Refused", ({ message }) => refuse(`Audio crop failed: ${message}`)),
        inTurn,
      )
      return { ...made, from }
    })

    const start = Effect.sync(() => {
      const turn = Semaphore.makeUnsafe(1)
      let shelf: Shelf | undefined
      const run = (args: Extra, extra: Extra) =>
        Effect.suspend((): Effect.Effect<Effect.Success<ReturnType<typeof cut>>, Refused | Fault> => {
          if (shelf?.count) return cut(shelf, args)
          const given = Given.safeParse(extra.audios ?? extra.audio ?? options.audios ?? [])
          if (!given.success) return environmentFault("The extra field audios must list paths or data: URLs.")
          shelf = new Shelf(given.data, options.keptBytes)
          return cut(shelf, args)
        }).pipe(turn.withPermit)

      const call = (args: Extra) =>
        run(args, {}).pipe(
          Effect.map(
            ({ audio, stretch, number, from }): ToolResult => ({
              text: `Sound ${number}: ${stretch} of sound ${from}.`,
              audio,
            }),
          ),
          Effect.catchTag("Refused", ({ message }) => Effect.succeed({ text: message, isError: true })),
        )

      const act = (action: string, extra: Extra) =>
        run(argumentsIn(action) ?? {}, extra).pipe(
          Effect.map(({ audio, stretch, from }): Step => {
            const obs = `<audio>This is the audio clip (${stretch}) from the original audio #${from} according to your request.`
            return { observation: { obs, audio }, done: false, valid: true }
          }),
          Effect.catchTag("Refused", refusedStep),
        )

      return { tools: [audioCropTool(call)], act }
    })
    return { syntax, start: () => start }
  }),
}
