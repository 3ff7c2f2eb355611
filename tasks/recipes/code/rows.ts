/** Programming problems with tests: AceCode, HumanEval, TACO, DeepCoder, and VerlTool's rows of them. */
import * as z from "zod"
import { Text } from "../../../core/task/fields.ts"
import { testsNothing } from "../../rewards/tests/hidden-tests.ts"
import { lastProgram } from "../../rewards/tests/program.ts"
import { type RowFormat, readAs } from "../../rows/row-format.ts"

/** JSON text is handed on as it is, so that its numbers keep their digits. */
const Tests = z.union([z.string(), z.array(z.unknown()), z.record(z.string(), z.unknown())]).nullish()

const fromJson = <A>(schema: z.ZodType<A>) =>
  z.preprocess((value) => (typeof value === "string" ? JSON.parse(value || "null") : value), schema.nullish())

const Problem = z.object({
  question: Text.nullish(),
  problem: Text.nullish(),
  starter_code: Text.nullish(),
  test_cases: Tests,
  tests: Tests,
  input_output: Tests,
  metadata: fromJson(z.object({ func_name: z.string().nullish() })),
  solutions: fromJson(z.array(z.string())),
  inferences: z.array(z.object({ completion: z.string(), pass_rate: z.coerce.number() })).nullish(),
  extra_info: z.object({ question: Text.nullish(), test_cases: Tests, inputs_outputs: Tests }).nullish(),
  data_source: Text.nullish(),
})

const HumanEval = z.object({
  prompt: z.string(),
  test: z.string(),
  entry_point: z.string(),
  canonical_solution: z.string().nullish(),
  data_source: Text.nullish(),
})

/** LiveCodeBench names the function beside its tests. */
const Pairs = fromJson(z.array(z.looseObject({})))

const fenced = (code: string) => `\`\`\`python\n${code.replace(/^\n+/, "").trimEnd()}\n\`\`\``

const taskOf = (question: string, tests: unknown, program?: string | null, data_source?: string | null) => [
  { question, tests, steps: program ? [{ answer: fenced(program) }] : null, ...(data_source && { data_source }) },
]

export const codeRows: RowFormat = () => (row) => {
  if (row.entry_point && row.test) {
    const { canonical_solution: body, data_source, ...tests } = readAs(HumanEval, row)
    return taskOf(`Complete this function.\n${fenced(tests.prompt)}`, tests, body && tests.prompt + body, data_source)
  }
  const { extra_info: extra, starter_code: starter, metadata, ...read } = readAs(Problem, row)
  const asked = read.question ?? read.problem ?? extra?.question
  if (!asked?.trim()) throw new Error("it has no `question` or `problem`.")
  const given = read.test_cases ?? read.tests ?? read.input_output ?? (extra?.inputs_outputs || extra?.test_cases)
  if (given === undefined || given === null) {
    throw new Error("it has no `test_cases`, `tests`, `input_output`, or `test` and `entry_point`.")
  }
  if (testsNothing(given)) return []
  const fn_name = metadata?.func_name
  const tests = fn_name ? readAs(Pairs, given)?.map((pair) => ({ ...pair, fn_name })) : given
  const solution = read.inferences?.find(({ pass_rate }) => pass_rate === 1)?.completion ?? read.solutions?.[0]
  const question = starter?.trim() ? `${asked}\n\nStart from this:\n${fenced(starter)}` : asked
  return taskOf(question, tests, solution && (lastProgram(solution) ?? solution), read.data_source)
}
