/** The browser's commands as MCP tools. Each answers with the page. */
import type * as Effect from "effect/Effect"
import * as z from "zod"
import type { Fault } from "../../../core/errors.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import { declareTool } from "../../../core/tools/builtin.ts"
import type { Command } from "./commands.ts"

type Run = (command: Command) => Effect.Effect<ToolResult, Fault>

function tool<Shape extends z.ZodRawShape>(
  kind: Command["kind"],
  description: string,
  shape: Shape,
  toCommand: (input: z.output<z.ZodObject<Shape>>) => Command,
) {
  const bind = declareTool({ name: `browser_${kind}`, description, repeatable: kind === "look" }, z.object(shape))
  return (run: Run) => bind((input) => run(toCommand(input)))
}

const bare = (kind: "look" | "new_tab" | "close_tab" | "go_back" | "go_forward", description: string) =>
  tool(kind, description, {}, () => ({ kind }))

const id = z.int().transform(String).describe("The number in brackets before the element.")

export const browserTools = [
  bare("look", "Show the part of the page that is in view, as an accessibility tree."),
  tool("goto", "Open an address in this tab.", { url: z.string() }, (input) => ({ kind: "goto", ...input })),
  tool("click", "Click an element.", { id }, (input) => ({ kind: "click", ...input })),
  tool("hover", "Move the mouse over an element.", { id }, (input) => ({ kind: "hover", ...input })),
  tool(
    "type",
    "Replace the text of a field.",
    { id, text: z.string(), enter: z.boolean().default(true).describe("Whether to press Enter afterwards.") },
    (input) => ({ kind: "type", ...input }),
  ),
  tool("select", "Choose from a drop-down list, by an option's label.", { id, option: z.string() }, (input) => ({
    kind: "select",
    ...input,
  })),
  tool("press", "Press a key, such as Enter or Control+a.", { keys: z.string() }, (input) => ({
    kind: "press",
    ...input,
  })),
  tool("scroll", "Scroll by most of a screen.", { direction: z.enum(["up", "down"]) }, (input) => ({
    kind: "scroll",
    ...input,
  })),
  bare("go_back", "Go back one page."),
  bare("go_forward", "Go forward one page."),
  bare("new_tab", "Open an empty tab."),
  tool("tab_focus", "Switch to a tab. The first is 0.", { index: z.int() }, (input) => ({
    kind: "tab_focus",
    ...input,
  })),
  bare("close_tab", "Close this tab."),
]
