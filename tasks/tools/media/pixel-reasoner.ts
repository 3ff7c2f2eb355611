/** `pixel_reasoner`: a closer look at a part of an image, or at some of a video's frames. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import * as z from "zod"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { imagesIn } from "../../../core/episode/messages.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { closedObject } from "../../../core/problems.ts"
import { Count } from "../../../core/task/fields.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import type { Extra, RichObservation, Step } from "../../../core/tools/actions.ts"
import { type ActionSyntax, type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { type Box, crop, EMPTY, loadSharp, PATCH, WHOLE } from "./crop.ts"
import { fromJson, isDict, isInt, numberOf, toFloat, toInt, typeName } from "./python-values.ts"
import { decodingTurns, KeptBytes, type Refused, refuse, refusedStep, Shelf } from "./shelf.ts"
import { problemsWith, Sources } from "./sources.ts"

const Pixels = Count.min(PATCH ** 2).max(2 ** 26)

const Options = closedObject({
  images: Sources.optional(),
  minPixels: Pixels.default(4 * PATCH ** 2),
  maxPixels: Pixels.default(5120 * PATCH ** 2),
  frames: Count.default(64),
  keptBytes: KeptBytes,
}).refine(({ minPixels, maxPixels }) => minPixels <= maxPixels, {
  path: ["minPixels"],
  error: "must not be above maxPixels.",
})

const cropImage = declareTool(
  { name: "crop_image", description: "Zoom in on a part of an image. The part, with a margin, becomes a new image." },
  z.object({
    bbox_2d: z.array(z.number()).length(4).describe("[left, top, right, bottom], in pixels or as shares from 0 to 1."),
    target_image: z.int().default(1).describe("The image's number, from 1."),
  }),
)

const selectFrames = declareTool(
  { name: "select_frames", description: "Look at some of a video's frames. Each becomes a new image." },
  z.object({ target_frames: z.array(z.int()).min(1).describe("The frames' numbers, from 1.") }),
)

const NAMES: ReadonlyArray<unknown> = ["zoom_in", "crop_image", "crop_image_normalized", "select_frames"]

function callIn(action: string) {
  const call = fromJson(action.split("<tool_call>", 2)[1]?.split("</tool_call>", 1)[0] ?? "")
  return isDict(call) && NAMES.includes(call.name) ? call : undefined
}

const syntax: ActionSyntax = {
  usage: "",
  stops: ["</tool_call>"],
  accepts: (action) => Effect.sync(() => callIn(action) !== undefined),
}

/** Python compares the values with 1 until one is not below it, and only then converts them. */
const boxOf = Effect.fnUntraced(function* (values: ReadonlyArray<unknown>) {
  const last = values.find((value) => (numberOf(value) ?? 1) >= 1)
  if (last !== undefined && numberOf(last) === undefined)
    return yield* refuse(`'<' not supported between instances of '${typeName(last)}' and 'int'`)
  const at = (index: number) => Effect.mapError(Effect.fromResult(toFloat(values[index])), refuse)
  return yield* Effect.all([at(0), at(1), at(2), at(3)])
})

const prefixed = (words: string) => (error: Refused | Fault) =>
  error._tag === "Refused" ? refuse(words + error.message) : error

export const pixelReasoner: Builtin<z.output<typeof Options>> = {
  Options,
  check: ({ images }, folder) => problemsWith("images", images, folder),
  open: Effect.fnUntraced(function* (options, { commons, folder }) {
    const inTurn = yield* decodingTurns(commons, "pixel_reasoner")

    const cut = Effect.fnUntraced(function* (shelf: Shelf, sources: ReadonlyArray<string>, box: Box) {
      if (sources.length > options.frames) return yield* refuse(`At most ${options.frames} can be selected at once.`)
      yield* offTheClock(loadSharp)
      const made = yield* Effect.forEach(sources, (source) => inTurn(crop(source, folder, box, options)))
      const [first] = made
      if (!first) return yield* refuse("list index out of range")
      const urls = made.map(({ url }) => url)
      return { urls, size: `${first.width}x${first.height}`, number: yield* shelf.add(urls) }
    })

    const zoom = Effect.fnUntraced(function* (shelf: Shelf, args: Extra) {
      const missing = ["bbox_2d", "target_image"].filter((key) => !(key in args))
      if (missing.length > 0) return yield* refuse(`Missing parameters: ${missing.join(", ")}`)
      if (!Array.isArray(args.bbox_2d) || args.bbox_2d.length !== 4)
        return yield* refuse("Invalid bbox_2d format. It should be a list of four numbers.")
      const source = shelf.at(toInt(args.target_image))
      if (source === undefined) return yield* refuse(`Invalid target_image index. It should be ${aNumberOn(shelf)}.`)
      return yield* boxOf(args.bbox_2d).pipe(
        Effect.flatMap((box) => cut(shelf, [source], box)),
        Effect.mapError(prefixed("Error processing image: ")),
      )
    })

    const select = Effect.fnUntraced(function* (shelf: Shelf, { target_frames: frames }: Extra) {
      if (frames === undefined) return yield* refuse("Missing parameters: target_frames")
      if (!Array.isArray(frames)) return yield* refuse("Invalid target_frames format. It should be a list of integers.")
      const sources = frames.map((frame) => (isInt(frame) ? shelf.at(Number(frame)) : undefined))
      if (!sources.every((source) => source !== undefined))
        return yield* refuse(`Invalid target_frames indices. Each index should be ${aNumberOn(shelf)}.`)
      return yield* cut(shelf, sources, WHOLE).pipe(Effect.mapError(prefixed("Error processing frames: ")))
    })

    const observe = Effect.fnUntraced(function* (
      shelf: Shelf,
      { name, arguments: args }: Extra,
    ): Effect.fn.Return<RichObservation, Refused | Fault> {
      if (args === undefined) return yield* refuse("Missing 'arguments' in the tool call.")
      if (!isDict(args))
        return yield* refuse(
          `'arguments' should be a dictionary of parameters key-value pairs, got <class '${typeName(args)}'>.`,
        )
      if (name !== "select_frames") {
        const { size, urls } = yield* zoom(shelf, args)
        return { obs: `Here is the cropped image. (Image Size: ${size})\n<image>`, image: urls[0] ?? "" }
      }
      const { size, urls } = yield* select(shelf, args)
      const heading = `Here are the selected frames. (Frame Size: ${size}, Numbered 1 to ${urls.length}):`
      return { obs: heading + "<image>".repeat(urls.length), image: urls }
    })

    return {
      syntax,
      start: (seat) =>
        Effect.sync(() => {
          const turn = Semaphore.makeUnsafe(1)
          let shelf: Shelf | undefined
          const withShelf = <A>({ images }: Extra, use: (shelf: Shelf) => Effect.Effect<A, Refused | Fault>) =>
            Effect.suspend((): Effect.Effect<A, Refused | Fault> => {
              if (shelf) return use(shelf)
              const shown = () => seat.lease().spec.instruction.flatMap(({ content }) => imagesIn(content))
              const given = Sources.safeParse(images ?? options.images ?? shown())
              if (!given.success) return environmentFault("The extra field images must list paths or data: URLs.")
              shelf = new Shelf(given.data, options.keptBytes)
              return use(shelf)
            }).pipe(turn.withPermit)

          const tool = (make: typeof zoom | typeof select) => (args: Extra) =>
            withShelf({}, (shelf) => make(shelf, args)).pipe(
              Effect.map(({ urls, size, number }): ToolResult => {
                const text =
                  urls.length === 1
                    ? `Image ${number}, of ${size} pixels.`
                    : `Images ${number} to ${number + urls.length - 1}.`
                return { text, images: urls.map((data) => ({ data })) }
              }),
              Effect.catchTag("Refused", ({ message }) =>
                Effect.succeed({ text: message.replace(EMPTY, "the box holds no part of it."), isError: true }),
              ),
            )

          return {
            tools: [cropImage(tool(zoom)), selectFrames(tool(select))],
            act: (action: string, extra: Extra) =>
              withShelf(extra, (shelf) => observe(shelf, callIn(action) ?? {})).pipe(
                Effect.map((observation): Step => ({ observation, done: false, valid: true })),
                Effect.catchTag("Refused", refusedStep),
              ),
          }
        }),
    }
  }),
}

const aNumberOn = ({ count }: Shelf): string => `an integer between 1 and the number of previous images (${count})`
