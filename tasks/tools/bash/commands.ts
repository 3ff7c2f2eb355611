/**
 * Parts a script into the commands that a terminal would prompt for: a line each, unless it leaves something open.
 * This only reads far enough to find those ends. Where it loses its way, all the rest is one command.
 */

interface Command {
  readonly command: string
  /** Whether it left nothing open. */
  readonly closed: boolean
}

const BLOCKS: ReadonlyMap<string, string> = new Map([
  ...Object.entries({ if: "fi", case: "esac", "{": "}", "[[": "]]" }),
  ...["for", "select", "while", "until"].map((word) => [word, "done"] as const),
])
const BEFORE_COMMAND = new Set(["if", "then", "elif", "else", "while", "until", "do", "{", "!", "time", "coproc"])
const CLOSERS = new Set(["fi", "esac", "}", "done"])

const WORD = /[^\s;&|()<>'"`\\$]+/y
const HEREDOC = /<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|()<>'"\\]){1,999})/y
const NO_PARAMETERS = /\([ \t]*\)/y
const SEPARATOR = /[\s;&|()<>]/

function matchAt(pattern: RegExp, text: string, at: number) {
  pattern.lastIndex = at
  return pattern.exec(text)
}

/** Where the command that starts at `from` ends, or nothing if it is left open. */
function endOfCommand(script: string, from: number): number | undefined {
  /** What must come to close each thing that is open. `$}` closes a parameter, and `$'` a string with escapes. */
  const open: Array<string> = []
  let heredocs: Array<{ word: string; indented: boolean }> = []
  let atCommand = true
  /** After a pipe, `&&` or a function's name, more must follow. */
  let dangling = false
  let naming = false
  let wordEnd = -1
  let at = from

  function pastHeredocs(): boolean {
    for (const { word, indented } of heredocs) {
      for (let line: string | undefined; line !== word; ) {
        if (at >= script.length) return false
        const next = script.indexOf("\n", at + 1)
        const end = next < 0 ? script.length : next
        line = script.slice(at + 1, end).replace(indented ? /^\t+/ : /^/, "")
        at = end
      }
    }
    heredocs = []
    return true
  }

  /** Steps over one character of a word, or over what opens or closes a part of one. */
  function inWord(top: string | undefined): void {
    const [one, two, three] = [script.charAt(at), script.slice(at, at + 2), script.slice(at, at + 3)]
    const enter = (closer: string, length: number) => {
      open.push(closer)
      at += length
    }
    const isLiteral = top === "'" || top === "$'" || top === "`"
    atCommand = false
    if (one === "\\" && top !== "'") at += 2
    else if (one === top || `$${one}` === top) {
      open.pop()
      at++
    } else if (isLiteral) at++
    else if (three === "$((") {
      open.push("$)")
      enter("$)", 3)
    } else if (two === "$(") {
      enter(")", 2)
      atCommand = true
      return
    } else if (two === "${") enter("$}", 2)
    else if (one === "(" && top === "$)") enter("$)", 1)
    else if (two === "$'" && top !== '"') enter("$'", 2)
    else if (one === '"' || one === "`" || (one === "'" && top !== '"')) enter(one, 1)
    else at++
    wordEnd = at
  }

  /** False if it closes what is not open. */
  function onWord(word: string, top: string | undefined): boolean {
    const isWhole = wordEnd !== at && SEPARATOR.test(script[at + word.length] ?? " ")
    const isReserved = atCommand && isWhole && top !== "]]"
    at += word.length
    wordEnd = at
    const closer = isReserved && BLOCKS.get(word)
    if (closer) open.push(closer)
    else if (isWhole && word === top && (atCommand || word === "]]")) open.pop()
    else if (isReserved && CLOSERS.has(word)) return false
    dangling = naming
    atCommand = naming || (isReserved && (BEFORE_COMMAND.has(word) || CLOSERS.has(word))) || word === "]]"
    naming = isReserved && word === "function"
    return true
  }

  while (at <= script.length) {
    const top = open.at(-1)
    const [one = "\n", two] = [script[at], script.slice(at, at + 2)]
    const word = matchAt(WORD, script, at < script.length && !isQuote(top) ? at : script.length)?.[0]
    if (isQuote(top)) inWord(top)
    else if (one === "\n") {
      if (!pastHeredocs()) return undefined
      if (open.length === 0 && !dangling) return at
      atCommand = true
      at++
    } else if (one === "#" && wordEnd !== at) {
      const end = script.indexOf("\n", at)
      at = end < 0 ? script.length : end
    } else if (word) {
      if (!onWord(word, top)) return undefined
    } else if (two === "\\\n") at += 2
    else if (script.startsWith("<<<", at)) at += 3
    else if (two === "<<") {
      const [all, dash, quoted = ""] = matchAt(HEREDOC, script, at) ?? []
      if (!all) return undefined
      heredocs.push({ word: quoted.replace(/['"\\]/g, ""), indented: dash === "-" })
      at += all.length
    } else if (two === "((" && wordEnd !== at) {
      open.push("$)", "$)")
      dangling = false
      at += 2
    } else if (one === "(") {
      const isFunction = matchAt(NO_PARAMETERS, script, at) !== null && script[at - 1] !== "="
      // In an array, no word is reserved.
      atCommand = script[at - 1] !== "="
      dangling = isFunction
      if (isFunction) at = NO_PARAMETERS.lastIndex - 1
      else open.push(")")
      at++
    } else if (one === ")") {
      // In a `case`, one may end a pattern.
      if (top === ")") open.pop()
      else if (top !== "esac") return undefined
      atCommand = true
      at++
      if (top === ")") wordEnd = at
    } else if (SEPARATOR.test(one)) {
      if (";&|".includes(one)) atCommand = true
      if ("<>".includes(one)) atCommand = false
      if (one === "|" || two === "&&") dangling = true
      at++
    } else {
      dangling = false
      inWord(top)
    }
  }
  return undefined
}

const isQuote = (closer: string | undefined): boolean => closer !== undefined && /^['"`$]/.test(closer)

export function* commandsOf(script: string): Generator<Command> {
  for (let from = 0; from < script.length; ) {
    const end = endOfCommand(script, from)
    yield { command: script.slice(from, end), closed: end !== undefined }
    from = (end ?? script.length) + 1
  }
}
