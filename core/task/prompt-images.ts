/** An instruction may name its images by path. They are read for each episode, so that a dataset's are never all held. */
import * as Effect from "effect/Effect"
import { readImage } from "../episode/image.ts"
import type { Part, PromptMessage } from "../episode/messages.ts"
import { describe, environmentFault, type Fault } from "../errors.ts"
import type { Origin } from "./task.ts"

export const isPath = (url: string): boolean => !/^[a-z][a-z\d+.-]+:/i.test(url)

/** Gives the instruction with a `data:` URL in place of each path. */
export function withImageFiles(
  instruction: ReadonlyArray<PromptMessage>,
  { readBytes }: Origin,
): Effect.Effect<Array<PromptMessage>, Fault> {
  function inline(part: Part): Effect.Effect<Part, Fault> {
    if (part.type === "text" || !isPath(part.image_url.url)) return Effect.succeed(part)
    const path = part.image_url.url
    const refuse = (why: string) => environmentFault(`The instruction's image ${path} cannot be used: ${why}.`)
    if (!readBytes) return refuse("files cannot be read here; give a data: URL")
    return Effect.tryPromise({ try: () => readBytes(path), catch: (error) => refuse(describe(error)) }).pipe(
      Effect.map(readImage),
      Effect.flatMap((image) =>
        typeof image === "string"
          ? refuse(image)
          : Effect.succeed({ ...part, image_url: { ...part.image_url, url: image.url } }),
      ),
    )
  }
  return Effect.forEach(instruction, (message) =>
    typeof message.content === "string"
      ? Effect.succeed(message)
      : Effect.map(Effect.forEach(message.content, inline), (content) => ({ ...message, content })),
  )
}
