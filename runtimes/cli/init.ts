import * as Effect from "effect/Effect"
import { summaryOf } from "../../tasks/init/task-text.ts"
import { type Initialised, initJob, schemaText } from "../init/job.ts"
import { APART, type Command } from "./command.ts"
import { table } from "./report.ts"
import { clusterFlags, sandboxFlags, sandboxSettings } from "./sandbox-flags.ts"
import { SYNOPSES } from "./synopses.ts"
import { plainText } from "./terminal.ts"

const flags: Command["flags"] = {
  server: { takes: "NAME", repeats: APART, help: "Take only this server, or so name a command's; once for each" },
  out: { takes: "FILE", help: "The task file to write; task.yaml by default" },
  force: { help: "Replace that file, and the schema beside it" },
  network: { help: "Give the servers the network" },
  "save-secrets": { help: "Add the secrets that the settings hold to .env" },
  "no-start": { help: "Write the file without starting the servers, and so with no list of tools" },
  ...sandboxFlags,
  ...clusterFlags,
  schema: { help: "Only print the JSON Schema of task files" },
  json: { help: "Print the result as JSON" },
}

function show({ file, schema, servers, saved, toSet }: Initialised): string {
  const listings = servers.map(({ name, tools }) => {
    if (!tools) return `${name}: not started`
    const rows = table(tools.map((tool) => [`  ${tool.name} `, summaryOf(tool, 80) || " "]))
    return `${name}: ${tools.length} ${tools.length === 1 ? "tool" : "tools"}\n${rows}`.trimEnd()
  })
  const variables = [
    "Secrets are left out of it. It reads these variables instead, so export them or put them in .env:",
    table(toSet.map(({ name, about }) => [`  ${name} `, about])),
    ...(toSet.some(({ inSettings }) => inSettings) ? ["Or run this again with --force --save-secrets."] : []),
  ]
  return [
    ...listings,
    `Wrote ${file}, and ${schema} for your editor.`,
    ...(saved.length > 0 ? [`Added ${saved.join(", ")} to .env. Keep that file out of version control.`] : []),
    ...(toSet.length > 0 ? [variables.join("\n")] : []),
    `It tests nothing yet. Write its instruction, evaluators and solution, then run: tiltyard check ${file}`,
  ].join("\n\n")
}

export const init: Command = {
  ...SYNOPSES.init,
  flags,
  passesTo: true,
  run: Effect.fnUntraced(function* (settings, values, print, command) {
    if (values.schema) return yield* print(schemaText())
    const done = yield* initJob({
      settings,
      command,
      servers: values.server?.split(APART) ?? [],
      out: values.out,
      force: "force" in values,
      start: !values["no-start"],
      network: "network" in values,
      saveSecrets: "save-secrets" in values,
      startIn: yield* sandboxSettings(values),
    })
    yield* print(values.json ? JSON.stringify(done) : plainText(show(done)))
  }),
}
