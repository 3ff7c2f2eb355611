/** Puts what a client sent in the place of a task's instruction. What no retry would mend is refused here, before any work. */
import type { Engine, TokenEngine } from "../../episode/engine.ts"
import { DAMAGED, decodes, readImage } from "../../episode/image.ts"
import { promptWithImages } from "../../episode/marking.ts"
import { imagesIn, type PromptMessage, textOf } from "../../episode/messages.ts"
import { describe } from "../../errors.ts"
import type { Task } from "../../task/task.ts"
import { invalid, Refusal } from "./refusal.ts"

export interface Prompt {
  readonly task: Task
  /** These stand for all that the format would write before the first turn. */
  readonly ids?: Int32Array
}

const isSystem = ({ role }: PromptMessage) => role === "system"

export const noRoom = (): Refusal =>
  new Refusal({ status: 400, code: "context_length_exceeded", message: "The prompt alone fills the model's context." })

/** No prompt in earnest comes near it. It spares the event loop the encoding of megabytes that cannot fit. */
const MOST_CHARACTERS_A_TOKEN = 32

function checkedIds(field: string, characters: number, { contextLength }: TokenEngine, encode: () => Int32Array) {
  if (characters > MOST_CHARACTERS_A_TOKEN * contextLength) throw noRoom()
  let ids: Int32Array
  try {
    ids = encode()
  } catch (error) {
    throw invalid(field, `cannot be encoded: ${describe(error)}.`)
  }
  if (ids.length >= contextLength - 1) throw noRoom()
  return ids
}

function instructed(task: Task, change: (own: ReadonlyArray<PromptMessage>) => ReadonlyArray<PromptMessage>): Task {
  return {
    ...task,
    spec(place) {
      const spec = task.spec(place)
      const instruction = change(spec.instruction).map(({ role, content }) => ({
        role,
        content: typeof content === "string" ? content : [...content],
      }))
      return { ...spec, instruction }
    },
  }
}

/** The task's system message stays, as the policy was trained with it, unless the client sends one of its own. */
export async function chatPrompt(
  task: Task,
  messages: ReadonlyArray<PromptMessage>,
  engine: Engine["Service"],
): Promise<Prompt> {
  for (const url of messages.flatMap(({ content }) => imagesIn(content))) {
    const image = readImage(url)
    const flaw = typeof image === "string" ? image : (await decodes(image)) ? undefined : DAMAGED
    if (flaw) throw invalid("messages", `an image cannot be used: ${flaw}.`)
  }
  const asked = instructed(task, (own) => (messages.some(isSystem) ? messages : [...own.filter(isSystem), ...messages]))
  if (engine.kind === "tokens") {
    const characters = messages.reduce((sum, { content }) => sum + textOf(content, () => "").length, 0)
    checkedIds("messages", characters, engine, () => promptWithImages(engine.format, asked.spec().instruction, []).ids)
  }
  return { task: asked }
}

export function rawPrompt(task: Task, text: string, engine: Engine["Service"]): Prompt {
  const encode = engine.kind === "tokens" && engine.format.encodePrompt
  if (!encode) throw invalid("prompt", "this engine takes only messages. Use /chat/completions.")
  const ids = checkedIds("prompt", text.length, engine, () => encode(text))
  if (engine.format.vision?.reserved.some((id) => ids.includes(id)))
    throw invalid("prompt", "holds an image's token. Send images to /chat/completions.")
  return { task: instructed(task, () => [{ role: "user", content: "" }]), ids }
}
