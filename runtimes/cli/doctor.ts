import * as Effect from "effect/Effect"
import { LIMITS, type Limit } from "../../core/environment/sandbox.ts"
import { Settings } from "../../core/run/settings.ts"
import { sandboxProviders } from "../sandboxes.ts"
import type { Command } from "./command.ts"

const DELEGATE = "Set TILTYARD_CGROUP to an empty cgroup (v2) that you may write to, or use Docker."

function adviceOn(kind: string, limit: Limit, by: string | undefined): string | undefined {
  if (by === "cgroup" || limit === "disk") return undefined
  if (kind === "docker") return "Give the daemon the cgroup controllers memory, pids and cpu."
  return by === undefined && limit !== "cpus" ? `Install ps (procps). ${DELEGATE}` : DELEGATE
}

const examine = ([kind, { open, mend }]: [string, (typeof sandboxProviders)[string]]) =>
  Effect.match(Effect.scoped(open(Settings.parse({}))), {
    onFailure: ({ message }) => ({ kind, works: false as const, problem: message, mend: [mend] }),
    onSuccess: ({ confines, runsImages, enforces }) => ({
      ...{ kind, works: true as const, confines, runsImages },
      limits: { ...Object.fromEntries(LIMITS.map((limit) => [limit, enforces[limit] ?? null])), output: "counting" },
      mend: [...new Set(LIMITS.flatMap((limit) => adviceOn(kind, limit, enforces[limit]) ?? []))],
    }),
  })

const HOW: Readonly<Record<string, string>> = {
  cgroup: "enforced by the kernel",
  polling: "enforced by polling, so a burst can pass it",
  counting: "enforced as it is read",
}

function show(found: Effect.Success<ReturnType<typeof examine>>): string {
  const lines = found.works
    ? [
        `${found.kind}: works, ${found.confines ? "confined" : "NOT confined"}, on ${found.runsImages ? "images" : "this machine's programs"}`,
        ...Object.entries(found.limits).map(([limit, by]) => `${limit.padEnd(12)}${HOW[by ?? ""] ?? "NOT enforced"}`),
      ]
    : [`${found.kind}: does not work`, found.problem]
  return [...lines, ...found.mend.map((advice) => `To mend: ${advice}`)].join("\n  ")
}

export const doctor: Command = {
  argument: "",
  summary: "Say which sandboxes work here, and which limits they enforce.",
  flags: { json: { help: "Print the findings as JSON" } },
  run: Effect.fnUntraced(function* (_, values, print) {
    const sandboxes = yield* Effect.forEach(Object.entries(sandboxProviders), examine)
    yield* print(values.json ? JSON.stringify({ sandboxes }) : sandboxes.map(show).join("\n\n"))
  }),
}
