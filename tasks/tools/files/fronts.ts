/** A tool of the user's as an MCP tool and in plain text. What it throws is put down to the agent's call. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { fromFunction } from "../../../core/environment/lease.ts"
import { withinTime } from "../../../core/environment/stopwatch.ts"
import { Threw } from "../../../core/environment/task-context.ts"
import { readImage } from "../../../core/episode/image.ts"
import { OUT_OF_TIME } from "../../../core/episode/tool-calls.ts"
import type { Fault } from "../../../core/errors.ts"
import { parseOptions, problemsOf } from "../../../core/problems.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import type { Extra, Step } from "../../../core/tools/actions.ts"
import { extraIn, IMAGE } from "../../../core/tools/actions.ts"
import type { ActionSyntax, Seat, Session } from "../../../core/tools/builtin.ts"
import type { About, Args, Checked } from "./tool-file.ts"

export type Attempt<A> = Effect.Effect<A, Fault | Threw>

export interface Functions {
  parse(action: string): Attempt<unknown>
  run(args: Args, extra: Extra): Attempt<unknown>
  wrap(text: string, action: string): Attempt<unknown>
}

/** However short a call must be, a busy machine must not make an action seem malformed. */
const PARSE_SECONDS = 30

const inTime = <A>(seconds: number, attempt: Attempt<A>): Attempt<A> =>
  Effect.flatMap(withinTime(seconds, attempt), ({ result }) =>
    Option.isSome(result) ? Effect.succeed(result.value) : new Threw({ message: OUT_OF_TIME }),
  )

/** For a call that comes with none of its own. */
export const extraOf = (seat: Seat): Extra => extraIn(seat.lease().task.row)

/** An action that makes the parser throw is not for this tool. */
export const syntaxOf = (
  syntax: NonNullable<About["syntax"]>,
  seconds: number,
  accepts: (action: string) => Attempt<boolean>,
): ActionSyntax => ({
  usage: syntax.usage,
  stops: syntax.stops,
  accepts: (action) =>
    Effect.catchTag(inTime(Math.max(seconds, PARSE_SECONDS), accepts(action)), "Threw", () => Effect.succeed(false)),
})

export function sessionOf(about: Checked, seconds: number, seat: Seat, { parse, run, wrap }: Functions): Session {
  const { name, description, inputSchema: parameters } = about
  const answer = (attempt: Attempt<unknown>): Effect.Effect<ToolResult, Fault> =>
    inTime(seconds, attempt).pipe(
      Effect.map((returned) => fromFunction(returned as ToolResult)),
      Effect.catchTag("Threw", ({ message }) => Effect.succeed({ text: message, isError: true })),
    )
  function call(args: Args): Effect.Effect<ToolResult, Fault> {
    const issues = about.Input?.safeParse(JSON.parse(JSON.stringify(args)), parseOptions).error?.issues ?? []
    const problems = problemsOf(issues.slice(0, 10)).map(({ message }) => message)
    if (problems.length > 0) return Effect.succeed({ text: problems.join(" "), isError: true })
    return Effect.suspend(() => answer(run(args, extraOf(seat))))
  }

  const act = Effect.fnUntraced(function* (action: string, extra: Extra): Effect.fn.Return<Step, Fault> {
    const result = yield* answer(Effect.flatMap(parse(action), (args) => run(Object(args), extra)))
    const { text, image } = withMarks(result)
    const wrapped = yield* answer(wrap(text, action))
    const { reward } = result
    const more = {
      ...(!wrapped.isError && image.length > 0 && { image }),
      ...(!wrapped.isError && result.audio && { audio: result.audio }),
      ...(reward !== undefined && { reward }),
    }
    const observation = Object.keys(more).length > 0 ? { obs: wrapped.text, ...more } : wrapped.text
    return { observation, done: result.end === true, valid: !result.isError && !wrapped.isError }
  })
  return { tools: [{ name, description, parameters, repeatable: false, call }], ...(about.syntax && { act }) }
}

/** A trainer pairs marks with images, so the text is left with exactly one for each. */
function withMarks({ text, images = [], audio }: ToolResult) {
  const image: Array<string> = []
  let [marked, rest] = ["", text]
  const plain = (part: string) => (images.length > 0 ? part.replaceAll(IMAGE, "[image]") : part)
  for (const { data, inPlaceOf = IMAGE } of images) {
    const read = readImage(data)
    const at = rest.indexOf(inPlaceOf)
    if (typeof read !== "string") image.push(read.url)
    marked += plain(at < 0 ? rest : rest.slice(0, at))
    marked += typeof read === "string" ? `[An image was left out: ${read}.]` : IMAGE
    rest = at < 0 ? "" : rest.slice(at + inPlaceOf.length)
  }
  return { text: marked + plain(rest) + (audio && !text.includes("<audio>") ? "<audio>" : ""), image }
}
