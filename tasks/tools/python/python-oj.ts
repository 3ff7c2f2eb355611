/** `python_oj`: judges a program by a problem's public tests. An expected output never enters the sandbox. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { closedObject, problemsOf } from "../../../core/problems.ts"
import { type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { head } from "../text.ts"
import { type Case, PublicTests } from "./public-tests.ts"
import { sameOutput } from "./same-output.ts"
import { errorsOf, NOTHING, snippetOptions, snippetsFor } from "./snippets.ts"
import { codeIn, pythonSyntax, stdinFor } from "./syntax.ts"

const Options = closedObject({ ...snippetOptions, tests: PublicTests.nullish() })

const tool = declareTool(
  {
    name: "python_oj",
    description: "Runs a Python program on the problem's public tests. Passing them ends the task.",
  },
  z.object({ code: z.string() }),
)

/** Runs the model's code with these lines after it, and this more input. */
type Attempt = (after: string, stdin: string) => Effect.Effect<{ stdout: string; errors: string }, Fault>

const INCORRECT = "The above code is incorrect"
const PASSED = "All public test cases passed!"
/** VerlTool has no bound here, and a flood would be the model's to read. */
const shown = (text: string) => head(text, 100_000)

const byAssertions = Effect.fnUntraced(function* (attempt: Attempt, asserts: ReadonlyArray<string>) {
  for (const assertion of asserts) {
    // Or a program would pass by leaving early.
    const mark = crypto.randomUUID()
    const { stdout, errors } = yield* attempt(`\n${assertion}\n__import__("sys").__stdout__.write("${mark}")`, "")
    if (!errors && stdout.includes(mark)) continue
    const why = `${shown(stdout.replace(mark, ""))}\n${shown(errors) || "The program ended before the test."}`
    return { text: `${INCORRECT}. \nFailed test case: ${assertion}\nError:${why}`, passed: false }
  }
  return { text: `\n${PASSED}`, passed: true }
})

const byOutputs = Effect.fnUntraced(function* (attempt: Attempt, cases: ReadonlyArray<Case>) {
  for (const { after, stdin, expected, shown: told } of cases) {
    const { stdout, errors } = yield* attempt(after, stdin)
    if (expected.some((each) => sameOutput(stdout, each)) && (after || !errors)) continue
    const why = errors
      ? `a runtime error.\nInput: ${told.input}\nExpected: ${told.expected}\n${shown(errors)}`
      : `a wrong answer.\nInput: ${told.input}\nGenerated Output: ${shown(stdout)}\nExpected: ${told.expected}`
    return { text: `${INCORRECT} and got ${why}`, passed: false }
  }
  return { text: `${PASSED}\n`, passed: true }
})

export const pythonOj: Builtin<z.output<typeof Options>> = {
  Options,
  runsCode: "anywhere",
  stateless: true,
  open: (options, { commons }) =>
    Effect.succeed({
      syntax: pythonSyntax,
      start: Effect.fnUntraced(function* (seat) {
        const { run, beforeAgent } = yield* snippetsFor(seat, commons, options)

        function judge(code: string, first: string, tests = options.tests) {
          if (!tests) return Effect.succeed({ text: "", passed: true })
          // Each test has its own time, and a right program is not to fail for how many there are.
          const attempt: Attempt = (after, stdin) =>
            offTheClock(
              run({ code: code + after, stdin: first + stdin, seconds: options.seconds, preamble: false }),
            ).pipe(Effect.map((ran) => ({ stdout: ran.stdout, errors: errorsOf(ran, options) })))
          return "asserts" in tests ? byAssertions(attempt, tests.asserts) : byOutputs(attempt, tests.cases)
        }

        return {
          beforeAgent,
          ready: run(NOTHING),
          tools: [
            tool(({ code }) =>
              Effect.map(judge(code, ""), ({ text, passed }) => ({
                text: text.trim() || "There are no public tests.",
                end: passed,
              })),
            ),
          ],
          act: Effect.fnUntraced(function* (action, extra) {
            const tests = PublicTests.optional().safeParse(extra.public_tests ?? undefined)
            if (!tests.success)
              return yield* environmentFault(problemsOf(tests.error.issues, ["public_tests"])[0]?.message ?? "")
            const { text, passed } = yield* judge(codeIn(action) ?? "", stdinFor(action, extra), tests.data)
            return { observation: text, done: passed, valid: true }
          }),
        }
      }),
    }),
}
