/** Reads lines until they make one step. A mistake or a question is answered here, and the agent loop never hears of it. */
import * as Effect from "effect/Effect"
import type { Lease } from "../../core/environment/lease.ts"
import { actionStops } from "../../core/episode/actions/acting.ts"
import { endOfStop } from "../../core/episode/actions/stops.ts"
import type { Step } from "../../core/episode/solution.ts"
import { parseArguments } from "../../core/episode/tool-calls.ts"
import { suggest } from "../../core/problems.ts"
import { readerOf } from "../../core/tools/actions.ts"
import { endOfBracket, Mistyped, readArguments, unquoted } from "./arguments.ts"
import type { Keyboard } from "./keyboard.ts"
import { parametersOf } from "./parameters.ts"
import { HELP, showTool, showTools, signatureOf } from "./wording.ts"

export interface Desk {
  readonly ask: Keyboard["ask"]
  say(text: string): Effect.Effect<void>
  readonly showPrompt: Effect.Effect<void>
  readonly quit: Effect.Effect<never>
}

const BLOCK = '"""'

const commandsOf = ({ spec }: Lease) => [
  "/answer",
  "/help",
  "/tools",
  "/prompt",
  "/quit",
  spec.actions ? "/clear" : "/send",
]

function split(line: string): [word: string, rest: string] {
  const [, word = "", rest = ""] = /^([^\s({]*)(.*)$/s.exec(line.trim()) ?? []
  return [word, rest.trim()]
}

export function wordsAfter(lease: Lease, before: string): ReadonlyArray<string> {
  const names = lease.spec.actions ? [] : [...lease.tools.keys()]
  const [word] = split(before)
  if (word === "") return [...names, ...commandsOf(lease)].map((each) => `${each} `)
  if (/^\/?(?:help|send)$/.test(word)) return names
  const free = parametersOf(lease.tools.get(word)?.parameters ?? {}).map(({ name }) => `${name}=`)
  return free.filter((each) => !before.includes(each))
}

function toolNamed({ tools }: Lease, name: string) {
  const tool = tools.get(name)
  if (tool) return tool
  throw new Mistyped(`There is no tool "${name}".${suggest(name, [...tools.keys()])} To end, type /answer TEXT.`)
}

/** Text to show, or the step. */
function inCalls(lease: Lease, word: string, rest: string): string | Step {
  let usage = ""
  try {
    if (word === "/help") return showTool(toolNamed(lease, rest))
    if (word === "/send") {
      const [tool, text] = split(rest)
      const args = parseArguments(text)
      return tool && args ? { tool, arguments: args } : "Write /send TOOL {JSON}."
    }
    const tool = toolNamed(lease, word)
    usage = ` Write ${signatureOf(tool)}; /help ${word} says more.`
    return { tool: word, arguments: readArguments(rest, tool) }
  } catch (error) {
    if (error instanceof Mistyped) return error.message + usage
    throw error
  }
}

/** Takes in the lines of a text in `"""`, and those up to the end of an open bracket or to an empty line. */
const completed = Effect.fnUntraced(function* (first: string, more: Effect.Effect<string | undefined>) {
  let line = first
  while (true) {
    if (line.trimEnd().endsWith(BLOCK)) {
      const lines: Array<string> = []
      let next = yield* more
      for (; next !== undefined && !next.startsWith(BLOCK); next = yield* more) lines.push(next)
      line =
        line.trimEnd().slice(0, -BLOCK.length) + JSON.stringify(lines.join("\n")) + (next?.slice(BLOCK.length) ?? "")
      continue
    }
    const [word, rest] = split(line)
    const isOpen = !word.endsWith("answer") && /^[({]/.test(rest) && endOfBracket(rest) === undefined
    const next = isOpen ? yield* more : undefined
    if (!next?.trim()) return line
    line += `\n${next}`
  }
})

export const readTurn = Effect.fnUntraced(function* (lease: Lease, turn: number, desk: Desk): Effect.fn.Return<Step> {
  const { actions, limits } = lease.spec
  const prompt = `${turn}/${limits.turns}> `
  const more = desk.ask("… ".padStart(prompt.length))
  const commands = commandsOf(lease)
  const stops = actions ? actionStops(lease.actors, actions) : []
  const lines: Array<string> = []
  const actionIn = (text: string) => text.slice(0, endOfStop(text, stops) ?? 0)
  function answerWith(...last: Array<string>): Step {
    const answer = [...lines, ...last].join("\n").trimEnd()
    return actionIn(answer) ? { action: actionIn(answer) } : { answer }
  }

  while (true) {
    const typed = yield* lines.length > 0 ? more : desk.ask(prompt)
    if (typed === undefined) return answerWith()
    const [first] = split(typed)
    const needsNoSlash = !actions && !lease.tools.has(first) && commands.includes(`/${first}`)
    const word = needsNoSlash ? `/${first}` : first
    const [, rest] = split(actions && word !== "/answer" ? typed : yield* completed(typed, more))

    if (word === "/answer") return answerWith(unquoted(rest))
    if (word === "/quit") return yield* desk.quit
    if (word === "/prompt") yield* desk.showPrompt
    else if (word === "/tools") yield* desk.say(showTools(lease))
    else if (word === "/help" && (actions || !rest)) yield* desk.say(actions ? HELP.actions : HELP.calls)
    else if (word === "/clear" && actions) lines.length = 0
    else if (lines.length === 0 && typed.trim() === "") continue
    else if (lines.length === 0 && /^\/[a-z]+$/.test(word) && !commands.includes(word))
      yield* desk.say(`There is no command ${word}.${suggest(word, commands)}`)
    else if (!actions) {
      const made = inCalls(lease, word, rest)
      if (typeof made !== "string") return made
      yield* desk.say(made)
    } else {
      lines.push(typed)
      const action = actionIn(`${lines.join("\n")}\n`)
      if (!action) continue
      if (yield* Effect.orElseSucceed(readerOf(lease.actors, action), () => true)) return { action }
      lines.length = 0
      yield* desk.say(`No tool takes that action, so it was not sent.\n${showTools(lease)}`)
    }
  }
})
