/**
 * `text_browser` against a real VerlTool server. MINI_WEBARENA is a checkout of cogito233/mini_webarena, and the
 * server's Python needs playwright, gymnasium, beartype, lxml, pandas and pillow.
 */
import { expect, it } from "vitest"
import { which } from "../../providers/sandboxes/host-paths.ts"
import { needs } from "../support/machine.ts"
import { toolbox } from "../support/tools.ts"
import { verlTool } from "../support/verltool.ts"
import { library, page, site, think, walker } from "../tasks/tools/browser-cases.ts"

/**
 * Threads stand in for Ray's actors, and nothing for the tokenizer that it loads and never uses. It gets this machine's
 * Chromium, kept to loopback, and a pause after each command, without which it may read the page that it is leaving.
 */
const STAND_INS = `
import os, sys, types
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock
sys.path.append(os.environ["MINI_WEBARENA"])
for name in "torch transformers datasets tiktoken text_generation ray mini_webarena.model_sglang".split():
    sys.modules[name] = MagicMock()

class Actor:
    def __init__(self, kind, args):
        self.thread = ThreadPoolExecutor(1)
        self.made = self.thread.submit(kind, *args)
    def __getattr__(self, name):
        call = lambda *args: getattr(self.made.result(), name)(*args)
        return types.SimpleNamespace(remote=lambda *args: self.thread.submit(call, *args))

sys.modules["ray"].remote = lambda kind: types.SimpleNamespace(remote=lambda *args: Actor(kind, args))
sys.modules["ray"].get = lambda future: future.result()

from playwright.sync_api import BrowserType
launch = BrowserType.launch
closed = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
BrowserType.launch = lambda self, **_: launch(self, executable_path=os.environ["CHROMIUM"], args=closed)

from mini_webarena.browser_env import ScriptBrowserEnv
ScriptBrowserEnv.modify_page = lambda self: self.page.wait_for_timeout(1500)`

const rows = (count, row) => Array.from({ length: count }, (_, index) => row(index)).join("")

const routes = {
  ...library,
  "/article": page(
    "An “article”",
    `<header><nav><ul><li><a href="/">Home</a><li><a href="#end">To the end</a></ul></nav></header><main>
     <h2>Quotes ' and " and \\ back</h2><p>Zero\u200bwidth, no\u00a0break, 日本語 and 🙂<br>a second line</p>
     <pre>two\nlines\twith a tab</pre><p>Both it's and "so"</p><p><strong>Strong words</strong> <em>and soft</em> <code>x = 1</code></p>
     <ol><li>First item<li>Second <a href="/long">linked</a> item</ol><img alt="A map" width="40" height="20"><img width="9" height="9">
     <p hidden>Hidden text</p><p aria-hidden="true">Unspoken text</p><p style="visibility: hidden">Unseen text</p>
     <div style="display: contents"><span>Boxless parent</span></div><p style="position: absolute; left: -999px">Off to the left</p>
     <div style="position: fixed; right: 0; top: 0">Always here</div><style>.tag::before { content: "Generated " }</style><p class="tag">by a style</p>
     <iframe srcdoc="<p>Inside a frame</p>" height="30"></iframe><svg width="60" height="20"><text y="15">Drawn text</text></svg>
     <div id="host"></div><script>host.attachShadow({ mode: "open" }).innerHTML = "<button>In shadow</button>"</script>
     <table><caption>Figures</caption><tr><th>Name<th>Amount${rows(30, (n) => `<tr><td>Row number ${n}<td>${n * 1234}`)}</table>
     ${rows(20, (n) => `<p>Paragraph ${n} with <a href="/find?q=${n}">link ${n}</a> and ${"some more words ".repeat(n)}</p>`)}
     </main><footer id="end">The very end</footer>`,
  ),
  "/odd": page(
    "Odd",
    `<p style="font: 20px/60px monospace; width: 20ch">Some words first <a href="#" onclick="document.title = 'Hit'">ab cd</a></p>
     <button onclick="window.open('/long')">Open</button>`,
  ),
  "/form": page(
    "Form",
    `<fieldset><legend>Choices</legend><label><input type="checkbox"> Agree</label><label><input type="radio" checked> Only one</label></fieldset>
     <select aria-label="Size"><option>Small<option>Large</select><textarea aria-label="Notes" required>Some notes</textarea>
     <input type="range" aria-label="Volume"><input type="password" aria-label="Secret"><input placeholder="A hint">
     <input type="submit" value="Send it"><button disabled>Not now</button><progress value="0.5"></progress>
     <details><summary>More</summary>The details</details><div role="alert">Take care</div>
     <button onclick="this.textContent = 'Said ' + confirm('Sure?')">Ask me</button>`,
  ),
}

const WALKS = [
  [
    "/",
    "",
    "hover [@Press me]",
    "click [@Press me]",
    "",
    "type [@Search] [two words]",
    "go_back",
    "go_forward",
    "stop [x]",
  ],
  [
    "/",
    "",
    "click [@Long read]",
    "scroll [down]",
    "scroll down",
    "scroll [up]",
    "go_back",
    "click [99999]",
    "dance",
    "click [x]",
    "scroll [direction=down]",
  ],
  [
    "/",
    "",
    "type [@Search] [a [b] é] [0]",
    "press [Control+a]",
    "press [backspace]",
    "press [x]",
    "press [Nonsense]",
    "press [enter]",
    "record [a note]",
    "stop",
  ],
  [
    "/article",
    "",
    ...Array(4).fill("scroll [down]"),
    "goto [URL/article]",
    "click [@To the end]",
    "go_forward",
    "tab_focus [3]",
    "stop",
  ],
  [
    "/form",
    "",
    "click [@checkbox]",
    "click [@More]",
    "type [@Notes] [new notes] [1]",
    "type [@Secret] [hush] [0]",
    "click [@Ask me]",
    "press [Shift+Tab]",
    "stop",
  ],
  ["/", "new_tab", "goto [URL/long]", "tab_focus [0]", "tab_focus [1]", "close_tab", "goto [nowhere]", "stop"],
  ["/long |AND| URL/form", "", "tab_focus [1]", "stop"],
]

it("shows pages and takes commands as VerlTool does", async (context) => {
  needs(context, "verltool", "webarena", "chromium")
  const { url } = await site(routes)
  const theirs = await verlTool("text_browser", { before: STAND_INS, env: { CHROMIUM: which("chromium") } })
  const episode = await toolbox({ web: { builtin: "text_browser", seconds: 60 } })
  let count = 0
  async function start(path) {
    const [ours, id] = [await episode(), `t${count++}`]
    const extra = { question: "What is {it}?", gt: "x", url: url + path.replace("URL", url) }
    const acts = [(action) => ours.act(action, extra), (action) => theirs.act(id, action, extra)]
    const walkers = acts.map(walker)
    return { acts, take: (command) => Promise.all(walkers.map((walk) => walk(command.replace("URL", url)))) }
  }

  for (const [path, ...commands] of WALKS) {
    const { take } = await start(path)
    for (const command of commands) {
      const [ours, theirs] = await take(command)
      expect.soft(ours, `${path}: ${command}`).toEqual(theirs)
    }
  }

  const { acts, take } = await start("/form")
  const unusual = ["```go_back```", "<think>a</think>```go_back```", `${think("go_back")}<action>scroll [up]</action>`]
  for (const action of unusual) {
    const [ours, theirs] = await Promise.all(acts.map((act) => act(action)))
    expect({ ...ours, observation: ours.observation.split?.("Parsed")[1] ?? ours.observation }).toEqual({
      ...theirs,
      observation: theirs.observation.split?.("Parsed")[1] ?? theirs.observation,
    })
  }

  // The differences.
  await take("")
  for (const command of ["select [@Size] [Large]", "press [Ctrl+a]", "type [@Notes] [🙂] [0]", " "])
    expect
      .soft(
        (await take(command)).map(({ valid }) => valid),
        command,
      )
      .toEqual([true, false])
  await take("stop")

  const odd = (await start("/odd")).take
  const valid = async (command) => (await odd(command)).map(({ valid }) => valid)
  await odd("")
  expect((await odd("click [@link ']")).map(({ observation }) => observation.includes("'Hit'"))).toEqual([true, false])
  await odd("click [@Open]")
  expect(await valid("tab_focus [1]")).toEqual([true, false])
  await odd("tab_focus [0]")
  expect(await valid(`goto [${(await site(library)).url}]`)).toEqual([false, true])
  await odd("stop")
})
