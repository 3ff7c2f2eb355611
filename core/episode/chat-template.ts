/** A model's own chat template, rendered as transformers renders it. Only what the template itself writes is sealed. */
import * as z from "zod"
import { kept } from "../kept.ts"
import { mapText } from "../task/secrets.ts"
import { compile } from "./jinja/template.ts"
import type { TokenizerFiles, Vocabulary } from "./vocabulary.ts"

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

export interface Turn {
  readonly role: string
  readonly content: string
  readonly tool_calls?: ReadonlyArray<object>
}

/** Ends with the opening of the assistant's next turn. */
export type Render = (messages: ReadonlyArray<Turn>, tools?: ReadonlyArray<object>) => string

export interface ChatTemplate {
  readonly eos: string | undefined
  /** The tokens that begin, end or pad a text. */
  readonly boundaries: ReadonlyArray<string>
  readonly render: Render
  /** Renders the conversation that `around` makes of some texts, as `render` would. */
  filling(around: (texts: ReadonlyArray<string>) => ReadonlyArray<Turn>): (texts: ReadonlyArray<string>) => string
}

/** Marks a place in a made-up conversation, to see what a template puts around it. */
export const PROBE = "probe7c41"
export const QUESTION: Turn = { role: "user", content: "?" }
export const CONVERSATION: ReadonlyArray<Turn> = [
  { role: "system", content: "!" },
  QUESTION,
  { role: "assistant", content: PROBE },
  QUESTION,
]

export const exchange = (results: ReadonlyArray<string>, args: object | string = { n: 1 }): ReadonlyArray<Turn> => [
  QUESTION,
  {
    role: "assistant",
    content: "",
    tool_calls: results.map(() => ({ type: "function", function: { name: PROBE, arguments: args } })),
  },
  ...results.map((content) => ({ role: "tool", content })),
]

/** Gives no text where the template raises, as some do on a role that they do not know. */
export function tryRender(render: Render, ...given: Parameters<Render>): string {
  try {
    return render(...given)
  } catch {
    return ""
  }
}

export function makeChatTemplate(files: TokenizerFiles, { controls, inert, seal }: Vocabulary): ChatTemplate {
  const { chat_template: configured, ...named } = Config.parse(files.config)
  const tokens = Object.entries(named).flatMap(([name, token]) => (token ? [[name, token] as const] : []))
  const variables = Object.fromEntries(tokens.map(([name, token]) => [name, seal(token)]))
  const variant = (name: string) =>
    Array.isArray(configured) ? configured.find((entry) => entry.name === name)?.template : configured
  const template = compile(files.template ?? variant("tool_use") ?? variant("default") ?? PLAIN, seal)
  const given = (...[messages, tools = []]: Parameters<Render>) => ({
    ...variables,
    messages,
    tools: tools.length > 0 ? tools : null,
    add_generation_prompt: true,
  })
  const plain: Render = (messages, tools) => template.render(given(messages, tools))

  // Some templates, such as Gemma 2's, raise on a system turn, and some drop it.
  const showsSystem = tryRender(plain, [{ role: "system", content: PROBE }, QUESTION]).includes(PROBE)
  const render: Render = showsSystem ? plain : (messages, tools) => plain(withoutSystem(messages), tools)

  // Some, such as Phi-4-mini's, build a token out of a role's name. Those can only be known by their spelling.
  const unsealed = tryRender(render, CONVERSATION) + tryRender(render, exchange([""]))
  const built = new Set([...controls.keys()].filter((token) => unsealed.includes(token)))
  const guarded = <A>(value: A) => mapText(value, (text) => inert(text, built)) as A
  const whole: Render =
    built.size === 0 ? render : (messages, tools) => seal(render(guarded(messages), guarded(tools)), built)

  /** Most templates only print a tool's result. Then what stands around the texts is rendered once, not on every turn. */
  const filling: ChatTemplate["filling"] = (around) => {
    const known = new Map<number, ReadonlyArray<string> | null>()
    const blindly = (blanks: ReadonlyArray<string>) => template.renderBlindly(given(around(blanks)), BLANK)
    return (texts) => {
      const pieces = built.size === 0 && kept(known, texts.length, () => piecesAround(texts.length, blindly))
      return pieces ? between(pieces, texts) : whole(around(texts))
    }
  }
  return { eos: named.eos_token ?? undefined, boundaries: tokens.map(([, token]) => token), render: whole, filling }
}

const BLANK = "blank7c41"

const between = (pieces: ReadonlyArray<string>, texts: ReadonlyArray<string>): string =>
  pieces.map((piece, at) => piece + (texts[at] ?? "")).join("")

/** What comes before each of so many texts, and after the last, if each is printed once and in its turn. */
function piecesAround(count: number, blindly: (blanks: ReadonlyArray<string>) => string | undefined) {
  const blanks = Array.from({ length: count }, (_, at) => `${BLANK}n${at}x`)
  const text = blindly(blanks)
  const pieces = text?.split(new RegExp(`${BLANK}n\\d+x`)) ?? []
  const isSound = pieces.length === count + 1 && between(pieces, blanks) === text
  return isSound ? pieces : null
}

function withoutSystem(messages: ReadonlyArray<Turn>): ReadonlyArray<Turn> {
  const [first, second, ...rest] = messages
  if (first?.role !== "system") return messages
  return second?.role === "user"
    ? [{ role: "user", content: `${first.content}\n\n${second.content}` }, ...rest]
    : [{ role: "user", content: first.content }, ...messages.slice(1)]
}
