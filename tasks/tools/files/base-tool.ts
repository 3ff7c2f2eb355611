/** A VerlTool user's BaseTool. Its actions pass as they are, and its MCP tool takes an action's text. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as z from "zod"
import { withinTime } from "../../../core/environment/stopwatch.ts"
import { OUT_OF_TIME } from "../../../core/episode/tool-calls.ts"
import type { Fault } from "../../../core/errors.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import type { Extra, Step } from "../../../core/tools/actions.ts"
import { IMAGE, toolFailed } from "../../../core/tools/actions.ts"
import { type ActionSyntax, declareTool, type Kit } from "../../../core/tools/builtin.ts"
import { extraOf } from "./fronts.ts"
import type { Workers } from "./workers.ts"

const Input = z.object({ action: z.string().describe("The whole action, with its tags") })

export function baseToolKit(name: string, syntax: ActionSyntax, seconds: number, workers: Workers): Kit {
  const tool = declareTool({ name, description: syntax.usage }, Input)
  return {
    syntax,
    start: Effect.fnUntraced(function* (seat) {
      const request = yield* workers.join
      const act = (action: string, { trajectory_id, ...extra }: Extra): Effect.Effect<Step, Fault> =>
        withinTime(
          seconds,
          request(trajectory_id, { do: "act", action, extra, most: seat.lease().spec.limits.outputBytes }),
        ).pipe(
          Effect.map(({ result }) =>
            Option.isSome(result) ? (result.value as Step) : { observation: OUT_OF_TIME, done: false, valid: false },
          ),
          Effect.catchTag("Threw", ({ message }) => Effect.succeed(toolFailed(message, name))),
        )
      const call = Effect.fnUntraced(function* ({ action }: z.output<typeof Input>) {
        if (yield* syntax.accepts(action)) return resultOf(yield* act(action, extraOf(seat)))
        return { text: `That is no action of this tool. ${syntax.usage}`.trim(), isError: true }
      })
      return { tools: [tool(call)], act }
    }),
  }
}

function resultOf({ observation, done, valid }: Step): ToolResult {
  const { obs, error, image, audio, reward } =
    typeof observation === "string" ? { obs: observation } : Object(observation)
  const images = [image ?? []].flat().map((data) => ({ data: String(data), inPlaceOf: IMAGE }))
  return {
    text: String(obs || (error ?? "")),
    // VerlTool's tools end an episode on a final answer as done and not valid.
    isError: !valid && (!done || error !== undefined),
    ...(images.length > 0 && { images }),
    ...(typeof audio === "string" && { audio }),
    ...(reward != null && { reward }),
    ...(done && { end: true }),
  }
}
