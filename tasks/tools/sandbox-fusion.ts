/** `sandbox_fusion`: runs code on a SandboxFusion server. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { offTheClock } from "../../core/environment/stopwatch.ts"
import { strip } from "../../core/episode/python-text.ts"
import { environmentFault, type Fault } from "../../core/errors.ts"
import { closedObject } from "../../core/problems.ts"
import { Bytes, Seconds } from "../../core/task/fields.ts"
import { type ActionSyntax, type Builtin, declareTool } from "../../core/tools/builtin.ts"
import { type Answer, openService, orVariable, serviceFields, Url } from "./services/service.ts"
import { firstBetween, fixed, head } from "./text.ts"

const Options = closedObject({
  url: orVariable(Url, "SANDBOX_FUSION_URL", "http://localhost:8080"),
  seconds: Seconds.default(10),
  compileSeconds: Seconds.default(10),
  queueSeconds: Seconds.default(120),
  memory: Bytes.optional(),
  ...serviceFields(32),
})
type Options = z.output<typeof Options>

const KNOWN =
  `python cpp nodejs go go_test java php csharp bash typescript sql rust cuda lua R perl D_ut ruby scala julia
  pytest junit kotlin_script jest verilog python_gpu lean swift racket`.split(/\s+/)

/** The server's name for a language, by what a model may call it. */
const LANGUAGES = new Map([
  ...KNOWN.map((name) => [name.toLowerCase(), name] as const),
  ...Object.entries({ py: "python", js: "nodejs", javascript: "nodejs", ts: "typescript", rb: "ruby", sh: "bash" }),
])

interface Job {
  readonly code: string
  readonly language: string
  readonly stdin?: string | undefined
}

/** The first tag that names a language and is closed. */
function tagged(action: string): Job | undefined {
  const lastClose = new Map(Array.from(action.matchAll(/<\/(\w+)>/g), (found) => [found[1], found.index]))
  for (const { 0: tag, 1: language = "", index } of action.matchAll(/<(\w+)>/g))
    if (LANGUAGES.has(language.toLowerCase()) && (lastClose.get(language) ?? -1) > index)
      return { language, code: action.slice(index + tag.length, action.indexOf(`</${language}>`, index)) }
  return undefined
}

function jobIn(action: string): Job | undefined {
  const fenced = firstBetween(action, /```\w+/, /```/)
  const named = fenced === undefined ? undefined : { code: fenced, language: /```(\w+)/.exec(action)?.[1] ?? "" }
  const bare = { code: firstBetween(action, /```/, /```/) ?? "", language: named?.language ?? "python" }
  const job = [tagged(action), named, bare].find((each) => each && strip(each.code) !== "")
  return job && { ...job, code: strip(job.code) }
}

const Stage = z
  .object({
    status: z.string(),
    execution_time: z.number().nullish(),
    return_code: z.number().nullish(),
    stdout: z.string().nullish(),
    stderr: z.string().nullish(),
  })
  .nullish()

const Ran = z.object({ status: z.string(), message: z.string().nullish(), compile_result: Stage, run_result: Stage })
type Ran = z.output<typeof Ran>

/** A string says what was wrong with the agent's call. */
function read({ status, text, json, isCut }: Answer): Ran | string | Fault | undefined {
  const faulted = z.array(z.object({ loc: z.tuple([z.literal("body"), z.enum(["language", "code", "stdin"])]) }))
  if (status === 413 || (status === 422 && faulted.safeParse(Object(json).detail).success))
    return `SandboxFusion API returned status code ${status}: ${head(text, 2000)}`
  if (status !== 200) return undefined
  if (isCut) return "The output is too long."
  const ran = Ran.safeParse(json).data
  // The cause comes after the code, which the message quotes.
  return ran?.status === "SandboxError" ? environmentFault(`failed: ${ran.message?.slice(-300)}`) : ran
}

function observed({ status, message, compile_result: compiled, run_result: run }: Ran): string {
  const start = `Execution results:\n\n${compiled ? `Compilation: ${compiled.status}\n` : ""}`
  if (compiled && compiled.status !== "Finished")
    return compiled.stderr ? `${start}Compilation errors:\n${compiled.stderr}\n\n` : start
  return [
    start,
    run && `Execution: ${run.status} (took ${fixed(run.execution_time ?? 0, 4)}s)\n`,
    run?.stdout && `\nOutput:\n${run.stdout}`,
    run?.stderr && `\nErrors:\n${run.stderr}`,
    status !== "Success" && `\nStatus: ${status}${message ? ` - ${message}` : ""}`,
  ]
    .filter(Boolean)
    .join("")
}

function plainly({ status, compile_result, run_result }: Ran) {
  const stage = run_result ?? compile_result
  const what = run_result ? "The program" : "The compiler"
  const end =
    stage?.status === "TimeLimitExceeded"
      ? `${what} ran out of time.`
      : stage?.return_code && `${what} exited with code ${stage.return_code}.`
  const parts = [stage?.stdout?.trimEnd(), stage?.stderr?.trimEnd(), end]
  return { text: parts.filter(Boolean).join("\n"), isError: status !== "Success" }
}

const tool = declareTool(
  { name: "sandbox_fusion", description: "Runs a program and gives what it prints. Nothing is kept between calls." },
  z.object({
    code: z.string(),
    language: z.string().default("python").describe("Such as python, cpp, nodejs, go, java, rust or bash."),
    stdin: z.string().optional(),
  }),
)

const syntax: ActionSyntax = {
  usage: "This tool allows execution of code in various programming languages using SandboxFusion.",
  stops: [...LANGUAGES.keys()].map((name) => `</${name}>`).concat("```output"),
  accepts: (action) => Effect.succeed(jobIn(action) !== undefined),
}

export const sandboxFusion: Builtin<Options> = {
  Options,
  stateless: true,
  open: Effect.fnUntraced(function* (options, { commons }) {
    const { seconds, compileSeconds, queueSeconds, memory } = options
    const ask = yield* openService("SandboxFusion", options, commons)

    function run(job: Job) {
      const name = job.language.toLowerCase()
      const body = {
        ...job,
        language: LANGUAGES.get(name) ?? name,
        run_timeout: seconds,
        compile_timeout: compileSeconds,
        memory_limit_MB: memory && Math.ceil(memory / 2 ** 20),
      }
      const patience = seconds + compileSeconds + queueSeconds
      return offTheClock(ask<Ran | string>({ route: "run_code", body, seconds: patience, once: true, read }))
    }

    const call = (job: Job) =>
      Effect.map(run(job), (ran) => (typeof ran === "string" ? { text: ran, isError: true } : plainly(ran)))
    const act = (action: string) =>
      Effect.map(run(jobIn(action) ?? { code: "", language: "python" }), (ran) =>
        typeof ran === "string"
          ? { observation: `Error executing code in SandboxFusion: ${ran}`, done: true, valid: false }
          : { observation: observed(ran), done: false, valid: true },
      )
    return { syntax, start: () => Effect.succeed({ tools: [tool(call)], act }) }
  }),
}
