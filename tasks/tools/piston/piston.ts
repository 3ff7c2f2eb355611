/** `piston`: runs code on a Piston server. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { str } from "../../../core/episode/python-text.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { closedObject } from "../../../core/problems.ts"
import { Bytes, Seconds } from "../../../core/task/fields.ts"
import { type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { type Answer, Key, openService, serviceFields, Url } from "../services/service.ts"
import { fixed, head } from "../text.ts"
import type { Job } from "./job.ts"

const Options = closedObject({
  url: Url.default("http://localhost:2000"),
  apiKey: Key.optional(),
  seconds: Seconds.default(3),
  compileSeconds: Seconds.default(10),
  queueSeconds: Seconds.default(120),
  memory: Bytes.optional(),
  ...serviceFields(32),
})
type Options = z.output<typeof Options>

/** Older servers tell no status, time or memory. */
const Stage = z.object({
  stdout: z.string(),
  stderr: z.string(),
  code: z.number().nullable(),
  signal: z.string().nullish(),
  status: z.string().nullish(),
  message: z.string().nullish(),
  cpu_time: z.number().nullable().default(0),
  memory: z.number().nullish(),
})

/** When compiling fails, `run` is a copy of `compile`. */
const Ran = z.object({ version: z.string(), run: Stage, compile: Stage.nullish() })
type Ran = z.output<typeof Ran>

/** A string says what was wrong with the agent's call. */
function read({ status, text, json, isCut }: Answer): Ran | string | Fault | undefined {
  const isAboutLimits = /^(run|compile)_\w+ (cannot exceed the configured limit of \d+|must be non-negative)$/
  if (status === 413 || (status === 400 && json && !isAboutLimits.test(Object(json).message)))
    return `HTTP ${status}: ${head(text, 2000)}`
  if (status !== 200) return undefined
  if (isCut) return "The output is too long."
  const ran = Ran.safeParse(json).data
  return ran?.run.status === "XX" ? environmentFault(`failed: ${ran.run.message}`) : ran
}

const observed = (language: unknown, { version, run }: Ran): string => `Execution result:

Language: ${str(language)}
Version: ${version}

--- STDOUT ---
${run.stdout}

--- STDERR ---
${run.stderr}

Exit code: ${str(run.code)}${run.status ? ` (${run.status})` : ""}
Signal: ${run.signal || "None"}
CPU time: ${str(run.cpu_time)}ms
Memory usage: ${fixed((run.memory ?? 0) / 1e6, 2)}MB
`

function plainly({ run, compile }: Ran) {
  const what = compile && compile.code !== 0 ? "The compiler" : "The program"
  const end = run.signal
    ? `${what} was stopped: ${run.message ?? run.signal}.`
    : run.code && `${what} exited with code ${run.code}.`
  return { text: [run.stdout.trimEnd(), run.stderr.trimEnd(), end].filter(Boolean).join("\n"), isError: Boolean(end) }
}

const tool = declareTool(
  { name: "piston", description: "Runs a program and gives what it prints. Nothing is kept between calls." },
  z.object({
    language: z.string(),
    files: z
      .array(z.object({ name: z.string().optional(), content: z.string() }))
      .min(1)
      .describe("The first is the one that runs."),
    version: z.string().optional(),
    args: z.array(z.string()).optional(),
    stdin: z.string().optional(),
  }),
)

const USAGE =
  'Run a program by replying with only <piston><language>python</language><file name="main.py">CODE</file></piston>, in valid XML.'

export const piston: Builtin<Options> = {
  Options,
  stateless: true,
  open: Effect.fnUntraced(function* (options, { commons }) {
    const { url, apiKey, seconds, compileSeconds, queueSeconds, memory } = options
    const ask = yield* openService("Piston", options, commons)
    const { fileName, flawOf, jobIn } = yield* Effect.promise(() => import("./job.ts"))
    const under = new URL(url).pathname.includes("/api/v2") ? "" : "api/v2/"
    const headers = apiKey ? { authorization: apiKey } : {}

    /** A new server has none, and would blame the agent for every call. */
    const hasLanguages = ask<true>({
      route: `${under}runtimes`,
      headers,
      seconds: queueSeconds,
      read({ json }) {
        if (!Array.isArray(json)) return undefined
        return json.length > 0 || environmentFault("has no language installed.")
      },
    })

    const run = Effect.fnUntraced(function* (job: Job) {
      const flaw = flawOf(job)
      if (flaw) return flaw
      const { language, version = "*", files, stdin = "", args = [] } = job
      const limits = {
        compile_timeout: Math.ceil(compileSeconds * 1000),
        run_timeout: Math.ceil(seconds * 1000),
        run_memory_limit: memory,
      }
      const body = { language, version, files, stdin, args, ...limits }
      const question = { route: `${under}execute`, headers, body, seconds: seconds + compileSeconds + queueSeconds }
      const ran = yield* ask<Ran | string>({ ...question, once: true, read })
      if (typeof ran === "string" && ran.includes("runtime is unknown")) yield* hasLanguages
      return ran
    }, offTheClock)

    const call = tool(({ files, ...job }) => {
      const named = files.map(({ name, content }, index) => ({ name: name ?? fileName(job.language, index), content }))
      return Effect.map(run({ ...job, files: named }), (ran) =>
        typeof ran === "string" ? { text: ran, isError: true } : plainly(ran),
      )
    })

    function act(action: string) {
      const job = jobIn(action) ?? { files: [] }
      return Effect.map(run(job), (ran) =>
        typeof ran === "string"
          ? { observation: `Error: ${ran}`, done: true, valid: false }
          : { observation: observed(job.language, ran), done: true, valid: true },
      )
    }
    const accepts = (action: string) => Effect.succeed(jobIn(action) !== undefined)
    const syntax = { usage: USAGE, stops: ["</piston>"], accepts }
    return { syntax, start: () => Effect.succeed({ tools: [call], act }) }
  }),
}
