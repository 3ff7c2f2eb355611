/** MCP-Universe's ReAct: each turn is one JSON object, with a thought and either an action or the answer. */
import * as Predicate from "effect/Predicate"
import type { ToolSchema } from "../messages.ts"
import { toJson } from "../python-text.ts"
import { parseExactly } from "../tool-calls.ts"
import { callOf, isName, malformed, onlyCall, readObject } from "./calls.ts"
import type { Parsed } from "./format.ts"
import type { Frame } from "./frame.ts"
import type { Syntax } from "./syntax.ts"
import { readThinking, writeThinking } from "./thinking.ts"

const ACTION = '{"thought": <text>, "action": {"server": <server>, "tool": <tool>, "arguments": <JSON object>}}'
const ANSWER = '{"thought": <text>, "answer": <your answer>}'

/** A task's own functions have no server. */
const homeOf = (tool: Pick<ToolSchema, "name" | "home">) => tool.home ?? { server: "task", name: tool.name }

function describe(tools: ReadonlyArray<ToolSchema>): string {
  const listed = tools.map((tool) => {
    const { server, name } = homeOf(tool)
    return toJson({ server, tool: name, description: tool.description, arguments: tool.parameters })
  })
  const acting = listed.length > 0 ? ["These are your tools:", ...listed, `To use one, write ${ACTION}`] : []
  return ["Each of your messages is one JSON object.", ...acting, `To finish, write ${ANSWER}`].join("\n")
}

function readStep(said: string, tools: ReadonlyArray<ToolSchema>): Parsed {
  const step =
    readObject(
      said
        .trim()
        .replace(/^`+\s*(?:json)?/, "")
        .replace(/`{1,9}$/, ""),
    ) ?? {}
  const { thought, answer, action } = step
  const reasoning = typeof thought === "string" ? thought : ""
  if (answer !== undefined)
    return { content: typeof answer === "string" ? answer : toJson(answer), reasoning, calls: [] }
  if (!Predicate.isObject(action) || !isName(action.server) || !isName(action.tool)) {
    return { content: "", calls: [malformed(said)] }
  }
  const { server, tool: name } = action
  const tool = tools.find((each) => homeOf(each).server === server && homeOf(each).name === name)
  return { content: "", reasoning, calls: [callOf(tool?.name ?? `${server}__${name}`, action.arguments)] }
}

function writeStep(turn: Parsed, tools: ReadonlyArray<ToolSchema>): string {
  const [call, thought] = [onlyCall(turn), turn.reasoning ?? ""]
  if (!call) return toJson({ thought, answer: turn.content })
  const { server, name } = homeOf(tools.find((tool) => tool.name === call.name) ?? call)
  return toJson({ thought, action: { server, tool: name, arguments: parseExactly(call.arguments) } })
}

/** `own` is the model's own syntax. Where that has channels, the JSON stands in place of its answer. */
export function reactJsonSyntax(frame: Frame, own: Syntax): Syntax {
  const { unseal } = frame.vocabulary
  return {
    delimiters: own.delimiters,
    stops: own.stops,
    advice: `Write only ${ACTION} or ${ANSWER}.`,
    describe,

    read(text, stop, tools = []) {
      const whole = own.inChannels
        ? own.read(text, stop)
        : readThinking(frame, text, (content) => ({ content, calls: [] }))
      const step = readStep(unseal(whole.content), tools)
      return { ...step, reasoning: [whole.reasoning, step.reasoning].filter(Boolean).join("\n") }
    },

    write(turn, tools = []) {
      const content = writeStep(turn, tools)
      return own.inChannels ? own.write({ content, calls: [] }) : writeThinking(frame, "", content)
    },

    observe: (results, stop) =>
      frame.closing(stop, own.endings) + frame.asUser(`Tool execution result:\n${results.join("\n")}`),
  }
}
