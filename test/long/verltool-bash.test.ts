import { expect, it } from "vitest"
import { needs } from "../support/machine.ts"
import { toolbox } from "../support/tools.ts"
import { verlTool } from "../support/verltool.ts"
import { DIFFERENT, SAME } from "../tasks/tools/bash-cases.ts"

const OTHERS = [
  "echo so far; sleep 12\necho on",
  "echo a | tr a b | cat -n\nprintf '%s\\n' c b a | sort | head -2",
  "echo 'x y' >f && wc f\ngrep z f\ngrep -c x f || echo none",
  "test -d no && echo yes\n[[ 1 -lt 2 ]] && echo $((2 << 3))",
  "ls no\nmkdir a\nrm f",
  "printf '\\033[1mbold\\033[0m'\nprintf '   '\necho -n; echo >&2",
  "if true; then echo a; else echo b; fi\ncase a in a) echo c;; esac",
  "echo ~ | grep -c /\necho {1..3} $(echo in) `echo old`",
].map((script) => `<bash>${script}</bash>`)

it("equals VerlTool's bash_terminal, but for the listed differences", async (context) => {
  needs(context, "verltool", "bubblewrap")
  const theirs = await verlTool("bash_terminal", { env: { LANG: "C.UTF-8" } })
  const ours = await (await toolbox({ sh: { builtin: "bash_terminal" } }))()
  for (const action of [...SAME.map(([action]) => action), ...OTHERS, "no action", "<bash>open"])
    expect.soft(await ours.act(action), action).toEqual(await theirs.act("id", action))
  for (const [action, observation] of DIFFERENT) {
    expect((await ours.act(action)).observation).toBe(observation)
    expect((await theirs.act("id", action)).observation, action).not.toBe(observation)
  }
})
