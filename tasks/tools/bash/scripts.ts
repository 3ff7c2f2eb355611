/**
 * What is said to the shell. It is an interactive one, since only that survives an interrupt or a syntax error, but it
 * has no terminal. Only `sh` and `cat` are needed.
 */

const quote = (text: string): string => `'${text.replaceAll("\0", "").replaceAll("'", "'\\''")}'`

/** The script comes as the first line of input, where `ps` does not show it and `pkill -f` does not match it. */
export const ARGV = ["/bin/sh", "-c", 'IFS= read -r line; eval "$line"']

/** It starts each report in the output, and a NUL ends one. */
export const markOf = (nonce: string): string => `\x1e${nonce} `

/**
 * A relay stands before the shell, and stays free to signal it. It passes on each line that starts with `>`, and runs
 * the others. The shell's children from before a command are its jobs, which an interrupt spares.
 *
 * Output goes through `cat`, because /dev/stdout cannot be opened on a socket.
 */
export const supervisor = (nonce: string, kibibytes: number | undefined): string =>
  `children() {
    found=; for file in /proc/$1/task/*/children; do more=; read -r more <"$file"; found="$found $more"; done;
    [ -e /proc/self/task/*/children ] || found=$(pgrep -P "$1");
  };
  family() { all="$all $1"; children "$1"; for child in $found; do family "$child"; done; };
  note() { children "$1"; spared=; for child in $found; do spared="$spared $child"; done; };
  signal() {
    kill -s USR1 "$1"; all=; children "$1";
    for job in $found; do case "$spared " in *" $job "*) ;; *) family "$job";; esac; done;
    kill -s "$2" $all;
  };
  end() { all=; family "$1"; kill -s KILL $all; };
  relay() { while IFS= read -r line; do case $line in ">"*) printf '%s\\n' "\${line#>}";; *) eval "$line";; esac; done; };
  shell() {
    ${kibibytes ? `ulimit -d ${kibibytes};` : ""}
    if command -v bash; then bash --norc --noprofile --noediting +H +o history +m -i; else ENV= sh +m -i; fi;
    code=$?; for to in 8 9; do printf '\\036%s end %s \\000' ${nonce} $code >&$to; done;
  };
  { relay 2>/dev/null 8>&- | shell 9>&1 >/dev/null 2>&1 | cat >&2 8>&-; } 8>&1 | cat`.replace(/\n */g, " ")

const relayed = (text: string): string => `>${text.replaceAll("\n", "\n>")}\n`

/**
 * The shell's own output goes nowhere, so its prompts and traces are never seen, and it keeps the real two aside. A
 * command's changes to the three standard streams end with it.
 *
 * bash runs a command as a file that it sources, where it does not announce jobs. Other shells need `command`, or an
 * error would make them drop their input. On USR1 the shell interrupts itself, which abandons the whole command even if
 * the program that it waited for ended quietly.
 */
export const setUp = (nonce: string): string =>
  relayed(`unset HISTFILE MAILCHECK; __status=0; __out=8; __err=9; __shell=$(command -v "$0")
__run='__return $__was && :; \\command eval "$__command" </dev/null >&$__out 2>&$__errors 8>&- 9>&-'
[ -z "$BASH_VERSION" ] || eval 'exec 58>&8 59>&9 8>&- 9>&-; __out=58; __err=59'
[ -z "$BASH_VERSION" ] || __sourced='__return $__was && :; \\eval "$__command" </dev/null >&58 2>&$__errors 58>&- 59>&-'
[ -z "$BASH_VERSION" ] || __run='\\. /dev/stdin <<<"$__sourced"'
__return() { return "$1"; }
__parse() { \\command printf %s "$__open" | "$__shell" \${BASH_VERSION:+-O} \${BASH_VERSION:+extglob} -n; }
__report() {
  \\command printf '\\036%s %s %s %s %s\\000' ${nonce} "$1" "$2" "\${!:-}" "\${PWD-}" >&$__out
  \\command printf '\\036%s %s \\000' ${nonce} "$1" >&$__err
}
trap 'case \${__busy-} in y) __busy=; \\command kill -s INT $$;; esac' USR1
__report 0 $$`)

export interface Line {
  readonly command: string
  /** Whether it is sure not to run on into what follows it, as an open heredoc would. */
  readonly closed: boolean
  /** Whether its errors go to its output, in their order. */
  readonly merged: boolean
  /** Whether it is the last of its call, which `set -e` does not outlast. */
  readonly last: boolean
}

/** Under `set -e`, `eval` itself would fail on a status that the shell excuses, as that of `false && true`. */
const KEEP_STATUS = "\n{ __status=$?; } 2>/dev/null"

/** Another process reads it first: an open `$(` corrupts the memory of bash 5.2. */
const IF_IT_PARSES = 'if __parse 2>/dev/null; then \\eval "$__open"; else __parse; fi'

export function run(pid: string, id: number, { command, closed, merged, last }: Line): string {
  const lines = `__command=${quote(closed ? command + KEEP_STATUS : IF_IT_PARSES)}; __open=${quote(closed ? "" : command)}
__errors=$${merged ? "__out" : "__err"}; __was=$__status; __status=
__busy=y; \\eval "$__run"`
  return `note ${pid}\n${relayed(lines)}${report(id, last)}`
}

/** On a line of its own, which is still read when the one before was abandoned. */
const report = (id: number, last: boolean): string =>
  relayed(
    `__status=\${__status:-$?}; __busy=; __command=; __open=; ${last ? "\\set +e; " : ""}__report ${id} $__status`,
  )

/** Some shells drop what they have read ahead when interrupted, so the report is asked for again. */
export const interrupt = (pid: string, id: number, signal: "INT" | "KILL"): string =>
  `signal ${pid} ${signal}\n${report(id, true)}`

export const end = (pid: string): string => `end ${pid}\n`
