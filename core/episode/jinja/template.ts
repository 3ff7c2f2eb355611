/** A Jinja template, with the globals that transformers gives it. */
import { Environment, parse, tokenize } from "@huggingface/jinja"
import { BlankInterpreter } from "./blanks.ts"
import { PRINT, PythonInterpreter } from "./interpreter.ts"

/** 1 January 2026 is every day's date, or a prompt would change at midnight and a resumed run would differ. */
const TODAY: Record<string, string> = {
  ...{ Y: "2026", y: "26", m: "01", b: "Jan", B: "January", d: "01", a: "Thu", A: "Thursday" },
  ...{ "-m": "1", "-d": "1", H: "00", M: "00", S: "00", "%": "%" },
}

const GLOBALS = {
  ...{ true: true, false: false, none: null, True: true, False: false, None: null },
  strftime_now: (format: string) => format.replace(/%(-?.)/g, (found, code: string) => TODAY[code] ?? found),
  raise_exception(message: string) {
    throw new Error(message)
  },
  range(first: number, second?: number, step = 1) {
    const [start, stop] = second === undefined ? [0, first] : [first, second]
    return Array.from({ length: Math.ceil((stop - start) / step) }, (_, index) => start + index * step)
  },
}

const PRINTING = tokenize(`{{()|${PRINT}}}`)
const [OPEN, CLOSE] = [PRINTING.slice(0, 2), PRINTING.slice(2)]

export interface Template {
  render(variables: object): string
  /** The same, or nothing if the template did more than to pass on the texts that hold `blank`. */
  renderBlindly(variables: object, blank: string): string | undefined
}

/** `literal` is given each piece of the template's own text. */
export function compile(source: string, literal: (text: string) => string): Template {
  const tokens = tokenize(source, { lstrip_blocks: true, trim_blocks: true }).flatMap((token) => {
    if (token.type === "OpenExpression") return OPEN
    if (token.type === "CloseExpression") return CLOSE
    return ["Text", "StringLiteral"].includes(token.type) ? { ...token, value: literal(token.value) } : token
  })
  const program = parse(tokens)
  return {
    render: (variables) => String(new PythonInterpreter(environmentOf(variables)).run(program).value),
    renderBlindly(variables, blank) {
      const interpreter = new BlankInterpreter(environmentOf(variables), blank)
      try {
        const text = String(interpreter.run(program).value)
        return interpreter.hasLooked ? undefined : text
      } catch {
        // It may object to the blank alone. If not, the real texts bring the error out.
        return undefined
      }
    },
  }
}

function environmentOf(variables: object): Environment {
  const environment = new Environment()
  for (const [name, value] of Object.entries({ ...GLOBALS, ...variables })) environment.set(name, value)
  return environment
}
