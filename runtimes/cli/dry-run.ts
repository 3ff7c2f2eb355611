/** What `train --dry-run` prints. */
import type { PlannedLaunch } from "../train/launch.ts"
import { plainText } from "./terminal.ts"

const SHOWN_ROWS = 2

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)

function showFile([path, text]: readonly [string, string]): string {
  const lines = text.trimEnd().split("\n")
  const more = path.endsWith(".jsonl") ? lines.splice(SHOWN_ROWS).length : 0
  return [`# ${path}`, ...lines, ...(more > 0 ? [`(and ${more} more rows)`] : [])].join("\n")
}

export function showLaunch({ folder, files, command, env, caveats }: PlannedLaunch) {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${quoted(value)}`)
  const sections = [
    `Files, in ${folder}:`,
    ...Object.entries(files).map(showFile),
    "Command, with TILTYARD_URL set to the rollout service:",
    [...variables, ...command.map(quoted)].join(" \\\n  "),
    ...(caveats.length > 0 ? ["What this trainer cannot keep:", caveats.map((each) => `- ${each}`).join("\n")] : []),
  ]
  return plainText(sections.join("\n\n"))
}
