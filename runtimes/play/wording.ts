/** What a person is shown of the tools, and of how the episode was scored. */
import { figure } from "../../core/checking/findings.ts"
import type { Lease } from "../../core/environment/lease.ts"
import { actionStops } from "../../core/episode/actions/acting.ts"
import type { Episode, Stop } from "../../core/episode/episode.ts"
import type { ToolSchema } from "../../core/episode/messages.ts"
import { nameOf, parametersOf, shapeOf } from "./parameters.ts"

export const indent = (text: string): string => text.replace(/^(?=.)/gm, "  ")

export const signatureOf = ({ name, parameters }: ToolSchema): string =>
  `${name}(${parametersOf(parameters).map(nameOf).join(", ")})`

function gistOf({ description }: ToolSchema): string {
  const [sentence = ""] = description.trim().split(/(?<=\.)\s|\n/, 1)
  return sentence.length > 100 ? `${sentence.slice(0, 99).toWellFormed()}…` : sentence
}

export function showTools({ tools, actors, spec: { actions } }: Lease): string {
  if (actions) {
    const stops = actionStops(actors, actions).map((stop) => JSON.stringify(stop))
    const usages = actors.map(({ name, syntax }) => `${name}: ${syntax.usage}`)
    return `Actions, which end at ${stops.join(" or ")}:\n${indent(usages.join("\n"))}`
  }
  const lines = [...tools.values()].map((tool) => `${signatureOf(tool)}  ${gistOf(tool)}`.trimEnd())
  return lines.length > 0 ? `Tools:\n${indent(lines.join("\n"))}` : "There are no tools."
}

export function showTool(tool: ToolSchema): string {
  const lines = parametersOf(tool.parameters).map((parameter) => {
    const { description = "", default: usual } = parameter.schema
    const shape =
      shapeOf(parameter.schema, tool.parameters) + (usual === undefined ? "" : ` = ${JSON.stringify(usual)}`)
    return `${nameOf(parameter)}: ${shape}  ${description}`.trimEnd()
  })
  return `${signatureOf(tool)}\n${indent([tool.description.trim(), ...lines].filter(Boolean).join("\n"))}`
}

const COMMANDS = `/answer TEXT       Give the final answer, and be scored. The end of input does that too.
/tools, /prompt    Show them again
/quit              Leave, with no score`

export const HELP = {
  calls: `TOOL name=value …  Make a call; or TOOL {JSON}, TOOL(name=value, …), or the values alone, in order
"""                At a line's end, begins a text of several lines, up to the next """
/help TOOL         Show its description and arguments
/send TOOL {JSON}  Make a call unchecked, to see what the agent would be told
${COMMANDS}`,
  actions: `TEXT               Write as the model would. Lines add up until one holds a stop string.
/clear             Drop the lines of this turn
${COMMANDS}`,
}

const STOPS: Partial<Record<Stop, string>> = {
  tool_ended: "A tool ended the episode.",
  turn_limit: "That was the last of limits.turns.",
  time_limit: "The calls have used up limits.seconds.",
}

export function showScore({ stop, verdicts, terms = [], stepRewards = [], reward }: Episode): string {
  const row = (label: string, amount: number, name: string, reason: string) =>
    `${label.padEnd(6)}${figure(amount).padEnd(7)} ${name}${reason && `: ${reason.replaceAll("\n", `\n${" ".repeat(14)}`)}`}`
  return [
    ...[STOPS[stop] ?? []].flat(),
    ...verdicts.map(({ evaluator, score, reason, weight }) =>
      row(score >= 1 ? "pass" : "FAIL", score, weight === 0 ? `${evaluator} (weight 0)` : evaluator, reason),
    ),
    ...terms.map(({ term, amount, reason }) => row("term", amount, term, reason)),
    ...stepRewards.map(({ turn, tool, reward }) => row("tool", reward, tool, `in turn ${turn}`)),
    `Reward ${figure(reward)}`,
  ].join("\n")
}
