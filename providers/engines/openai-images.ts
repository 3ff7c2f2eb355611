/** Tools' images for a chat API, which takes images only from the user, and only for some models. */
import { imagesIn, type Message, type Part, textOf } from "../../core/episode/messages.ts"
import type { ApiError } from "./api.ts"

export const showsImages = (messages: ReadonlyArray<Message>): boolean =>
  messages.some(({ role, content }) => role === "tool" && imagesIn(content).length > 0)

/** Nothing tells beforehand whether a model takes images, and each API has its own words for a refusal. */
export const refusesImages = ({ status, message }: ApiError): boolean =>
  status !== undefined && status !== 429 && /image|multi-?modal|vision|must be a string/i.test(message)

export const withoutImages = (messages: ReadonlyArray<Message>): Array<Message> =>
  messages.map((message) => (message.role === "tool" ? { ...message, content: textOf(message.content) } : message))

/** A turn's images follow its last result, in one message of the user's, since nothing may stand between results. */
export function withImagesApart(messages: ReadonlyArray<Message>): Array<Message> {
  const moved: Array<Part> = []
  let count = 0
  return messages.flatMap((message, index): Array<Message> => {
    if (message.role !== "tool") return [message]
    const content = textOf(message.content, (part) => {
      const label = `[image ${++count}]`
      moved.push({ type: "text", text: label }, part)
      return label
    })
    const isLast = moved.length > 0 && messages[index + 1]?.role !== "tool"
    return [{ ...message, content }, ...(isLast ? [{ role: "user" as const, content: moved.splice(0) }] : [])]
  })
}
