/** A model's own chat template, rendered as transformers renders it. */
import { Template } from "@huggingface/jinja"
import * as z from "zod"
import type { TokenizerFiles } from "./vocabulary.ts"

const Token = z.union([z.string(), z.object({ content: z.string() }).transform(({ content }) => content)]).nullish()

const Config = z.object({
  bos_token: Token,
  eos_token: Token,
  pad_token: Token,
  chat_template: z.union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))]).nullish(),
})

/** For a base model, which has no template. Its end-of-text token ends a turn. */
const PLAIN = `{% for message in messages %}{{ message.role + ':\\n' + message.content + eos_token + '\\n' }}{% endfor %}\
{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}`

interface Turn {
  readonly role: string
  readonly content: string
  readonly tool_calls?: ReadonlyArray<object>
}

export interface ChatTemplate {
  readonly eos: string | undefined
  /** The tokens that begin, end or pad a text. */
  readonly boundaries: ReadonlyArray<string>
  /** Ends with the opening of the assistant's next turn. */
  render(messages: ReadonlyArray<Turn>, tools?: ReadonlyArray<object>): string
}

export function makeChatTemplate(files: TokenizerFiles): ChatTemplate {
  const { chat_template: configured, ...tokens } = Config.parse(files.config)
  const named = (name: string) =>
    Array.isArray(configured) ? configured.find((entry) => entry.name === name)?.template : configured
  const template = new Template(files.template ?? named("tool_use") ?? named("default") ?? PLAIN)
  const render: ChatTemplate["render"] = (messages, tools = []) =>
    template.render({ ...tokens, messages, tools: tools.length > 0 ? tools : null, add_generation_prompt: true })
  return {
    eos: tokens.eos_token ?? undefined,
    boundaries: Object.values(tokens).filter((token) => typeof token === "string"),
    render: showsSystem(render) ? render : (messages, tools) => render(withoutSystem(messages), tools),
  }
}

/** Some templates, such as Gemma 2's, raise on a system turn, and some drop it. */
function showsSystem(render: ChatTemplate["render"]): boolean {
  const turns = [
    { role: "system", content: "probe3e9a" },
    { role: "user", content: "?" },
  ]
  try {
    return render(turns).includes("probe3e9a")
  } catch {
    return false
  }
}

function withoutSystem(messages: ReadonlyArray<Turn>): ReadonlyArray<Turn> {
  const [first, second, ...rest] = messages
  if (first?.role !== "system") return messages
  return second?.role === "user"
    ? [{ role: "user", content: `${first.content}\n\n${second.content}` }, ...rest]
    : [{ role: "user", content: first.content }, ...messages.slice(1)]
}

const JSON_TEMPLATE = new Template("{{ value | tojson }}")

/** JSON as templates print it, which is Python's spacing. */
export const toJson = (value: unknown): string => JSON_TEMPLATE.render({ value })
