import * as Effect from "effect/Effect"
import { LIMITS, type Limit } from "../../core/environment/sandbox.ts"
import { choose } from "../../core/problems.ts"
import { type Provider, type SandboxSettings, sandboxProviders } from "../sandboxes.ts"
import type { Command } from "./command.ts"
import { clusterFlags, sandboxSettings } from "./sandbox-flags.ts"
import { SYNOPSES } from "./synopses.ts"

const DELEGATE = "Set TILTYARD_CGROUP to an empty cgroup (v2) that you may write to, or use Docker."

function adviceOn({ mendLimits }: Provider, limit: Limit, by: string | undefined): string | undefined {
  if (by === "cgroup" || limit === "disk") return undefined
  if (mendLimits) return mendLimits
  return by === undefined && limit !== "cpus" ? `Install ps (procps). ${DELEGATE}` : DELEGATE
}

const examine = (kind: string, provider: Provider, settings: SandboxSettings) =>
  Effect.match(Effect.scoped(provider.open(settings)), {
    onFailure: ({ message }) => ({ kind, works: false as const, problem: message, mend: [provider.mend] }),
    onSuccess: ({ confines, runsImages, enforces }) => ({
      kind,
      works: true as const,
      confines,
      runsImages,
      limits: { ...Object.fromEntries(LIMITS.map((limit) => [limit, enforces[limit] ?? null])), output: "counting" },
      mend: [...new Set(LIMITS.flatMap((limit) => adviceOn(provider, limit, enforces[limit]) ?? []))],
    }),
  })

const HOW: Readonly<Record<string, string>> = {
  cgroup: "enforced by the kernel",
  polling: "enforced by polling, so a burst can pass it",
  counting: "enforced as it is read",
}

type Found = Effect.Success<ReturnType<typeof examine>>

function linesOf(found: Found): Array<string> {
  if (!found.works) return [`${found.kind}: does not work`, found.problem]
  const { kind, confines, runsImages, limits } = found
  const runs = runsImages ? "images" : `${sandboxProviders[kind]?.host ?? "this machine"}'s programs`
  return [
    `${kind}: works, ${confines ? "confined" : "NOT confined"}, on ${runs}`,
    ...Object.entries(limits).map(([limit, by]) => `${limit.padEnd(12)}${HOW[by ?? ""] ?? "NOT enforced"}`),
  ]
}

const show = (found: Found): string =>
  [...linesOf(found), ...found.mend.map((advice) => `To mend: ${advice}`)].join("\n  ")

export const doctor: Command = {
  ...SYNOPSES.doctor,
  flags: {
    sandbox: { takes: "KIND", help: "Look only at this kind; kubernetes and ray are left alone unless named" },
    ...clusterFlags,
    json: { help: "Print the findings as JSON" },
  },
  run: Effect.fnUntraced(function* (_, values, print) {
    const settings = yield* sandboxSettings(values)
    const kinds =
      settings.sandbox === undefined
        ? Object.entries(sandboxProviders).filter(([, { clear }]) => !clear)
        : [[settings.sandbox, yield* choose("sandbox", sandboxProviders, settings.sandbox)] as const]
    const sandboxes = yield* Effect.forEach(kinds, ([kind, provider]) => examine(kind, provider, settings))
    yield* print(values.json ? JSON.stringify({ sandboxes }) : sandboxes.map(show).join("\n\n"))
  }),
}
