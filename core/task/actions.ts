/** A task's `actions`: its model calls tools in plain text, such as `<python>…</python>`. The defaults are VerlTool's. */
import * as z from "zod"
import { closedObject, type Problem } from "../problems.ts"
import { Count } from "./fields.ts"
import type { Spec } from "./schema.ts"

export const OBSERVATION = "{obs}"

const StopString = z
  .string()
  .min(1)
  .max(200)
  .refine((stop) => stop.isWellFormed() && !stop.includes("\ufffd"), "must be made of whole characters.")

export const Actions = closedObject({
  stops: z.array(StopString).min(1).optional(),
  observations: z.enum(["inline", "user", "system", "tool"]).optional(),
  separator: z
    .string()
    .refine((text) => text.split(OBSERVATION).length === 2, `must hold ${OBSERVATION} once.`)
    .optional(),
  observationTokens: Count.min(2).default(512),
  truncate: z.enum(["left", "right", "middle"]).default("left"),
  invalid: z.enum(["ignore", "explain", "end"]).default("ignore"),
  lastTurn: z.enum(["stop", "act", "answer"]).default("stop"),
  answer: z.enum(["last", "all"]).default("last"),
  extra: z.record(z.string(), z.unknown()).default({}),
}).refine(({ observations, separator }) => observations === undefined || separator === undefined, {
  path: ["separator"],
  error: "cannot stand beside `observations`. Give one of them.",
})

export type Actions = z.output<typeof Actions>

/** `limits` is as the file gives it, without defaults. */
export function problemsWithActions({ actions, mcpServers, solution }: Spec, limits: unknown): Array<Problem> {
  const problems = (solution ?? []).flatMap((step, index): Array<Problem> => {
    const refuse = (why: string) => [{ path: ["solution", index], message: `solution[${index}]: ${why}` }]
    if ("tool" in step && actions) return refuse("with `actions`, a step is { action } or { answer }.")
    if (!("action" in step)) return []
    if (!actions) return refuse("an { action } needs the task's `actions`.")
    const { stops } = actions
    return !stops || stops.some((stop) => step.action.trimEnd().endsWith(stop.trimEnd()))
      ? []
      : refuse("an action must end with one of `actions.stops`.")
  })
  if (!actions) return problems
  if (!Object.values(mcpServers).some(({ builtin }) => builtin)) {
    const message = "actions: only a built-in tool or a tool's file takes them, and `mcpServers` names none."
    problems.push({ path: ["actions"], message })
  }
  if (Object(limits).observationCharacters !== undefined) {
    const message = "limits.observationCharacters: with `actions`, set `actions.observationTokens` instead."
    problems.push({ path: ["limits", "observationCharacters"], message })
  }
  return problems
}
