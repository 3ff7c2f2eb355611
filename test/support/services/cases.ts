/**
 * Actions for the clients of outside services, each with the step that follows on the stand-ins. `undefined` means that
 * the tool does not take the action. The quick tests hold us to them, and the long test holds VerlTool to them.
 */
const F = "```"

const step = (observation, done = false, valid = true) => ({ observation, done, valid })

const OWLS = step(
  '\n\n<information>Doc 1(Title: "Owl") Owls hunt at night.\nThey fly silently. \nDoc 2(Title: Only a title) \nDoc 3(Title: No title) No content</information>\n\n',
)
const NOTHING = step("\n\n<information></information>\n\n")

export const retrievalCases = [
  ["<think>hm</think><search> owls </search>", OWLS],
  ["<search>bare documents</search>", OWLS],
  ["<search>nothing</search>", NOTHING],
  ["<search>owls</search> or <search>nothing</search>", NOTHING],
  ["<search>nothing <search>owls</search></search>", NOTHING],
  ['<search>two\nlines, "quoted" \\ 猫 🦉</search>', OWLS],
  ["<search></search>", OWLS],
  ["<answer>x</answer><search>owls</search>", OWLS],
  ["<answer>Paris</answer>", step("", true, false)],
  ["<search>open <answer></answer>", step("", true, false)],
  ...["<search>open", "</search><search>", "<SEARCH>x</SEARCH>", "<answer>open", "search: x"].map((text) => [text]),
]

const results = (query, text) => step(`<result>Search results for '${query}':\n\n${text}</result>`)
const none = (query) => results(query, "No search results found.")
const hit = (number, title, snippet, link = `https://example.org/${title}`) =>
  `**Page ${number}**\n**Title:** ${title}\n**Link:** ${link}\n**Snippet:** ${snippet}\n`
const ten = (line) => Array.from({ length: 10 }, (_, index) => line(index)).join("\n")
const [LONG, LONGEST] = ["🦉".repeat(1000), "🦉".repeat(500)]

/** Those that both web searches read alike. */
const webCases = (found) => [
  ["<search> owls </search>", found("owls")],
  ["<search>first</search><search>second</search>", found("first")],
  ['<search>"barn owl" size</search>', found('"barn owl" size', "barn owl size")],
  ["<search>a&q=b #c 100% + d\ne ~*</search>", found("a&q=b #c 100% + d\ne ~*")],
  ["<search>猫头鹰吃什么</search>", found("猫头鹰吃什么")],
  ["<search>フクロウは何を食べますか</search>", found("フクロウは何を食べますか")],
  [`<search>${LONGEST}</search>`, found(LONGEST)],
  [`${F}search\nfenced\nquery\n${F}`, found("fenced\nquery")],
  [`${F}\nsearch\nlower\n${F}`, found("lower")],
  ["I will SEARCH:  the rest of it \nand not this", found("the rest of it")],
  ["research:\n\n next line", found("next line")],
  ["<search>nothing</search>", none("nothing")],
  ["<search>blank</search>", none("blank")],
  ...["<search> </search>", "<search>open", "search:", `${F}search\nopen`, "<answer>x</answer>"].map((text) => [text]),
]

const google = (query, sent = query) =>
  results(query, `${hit(1, "Owls", `About ${sent}.`)}\n${hit(2, "More", "Hoot.")}`)

export const googleCases = [
  ...webCases(google),
  ["<SEARCH>loud</Search>", google("loud")],
  [`${F} Search \n\nspaced\n${F}`, google("spaced")],
  ["Google: this", google("this")],
  ["<search></search> search: instead", google("instead")],
  [`<search>${LONGEST}x</search>`],
  ['<search>""</search>', results('""', "Empty search query provided.")],
  [
    "<search>many</search>",
    results(
      "many",
      ten((index) => hit(index + 1, `P${index}`, `Snippet ${index}`)),
    ),
  ],
  ["<search>odd</search>", results("odd", `${hit(1, "A", "same")}\n${hit(4, "No title", "no title or link", "")}`)],
  [
    "<search>long</search>",
    results("long", [hit(1, "A", `${LONG}...`), hit(2, "B", `${LONG}...`), hit(3, "C", "x".repeat(1000))].join("\n")),
  ],
  [
    "<search>site:example.org</search>",
    results(
      "site:example.org",
      `Search failed for 'site:example.org': API error 400: {"message":"Query pattern not allowed for free accounts.","statusCode":400}`,
    ),
  ],
]

export const bingCases = [
  ...webCases((query, sent = query) => results(query, `Page 1: About ${sent}.\nPage 2: Hoot.`)),
  ...["<SEARCH>loud</SEARCH>", "google: this", "<search></search> search: instead"].map((text) => [text]),
  [`<search>${LONGEST}x</search>`, step("Search query is too long. Please shorten your query.", false, false)],
  [
    "<search>many</search>",
    results(
      "many",
      ten((index) => `Page ${index + 1}: Snippet ${index}`),
    ),
  ],
  ["<search>odd</search>", results("odd", "Page 1: same\nPage 2: no title or link")],
  ["<search>long</search>", results("long", `Page 1: ${LONG}\nPage 2: ${"x".repeat(1000)}`)],
]

const executed = (text) => step(`Execution results:\n\n${text}`)
const FINISHED = "Execution: Finished (took 0.0312s)\n"
const fused = (language, code, before = "") => executed(`${before}${FINISHED}\nOutput:\n${language} ran ${code}\n`)
const unknown = (language) =>
  step(
    `Error executing code in SandboxFusion: SandboxFusion API returned status code 422: {"detail":[{"type":"literal_error","loc":["body","language"],"input":"${language}"}]}`,
    true,
    false,
  )

export const fusionCases = [
  ["<python>\nprint('é🦉')\n</python>", fused("python", "print('é🦉')")],
  ["<Python>a</Python><bash>b</bash>", fused("python", "a")],
  ["<python>open <sh>ls</sh>", fused("bash", "ls")],
  [`${F}bash\nfenced${F} <rb>tagged</rb>`, fused("ruby", "tagged")],
  [`Let me try.\n${F}py\n1\n${F}\n${F}py\n2\n${F}\n${F}output`, fused("python", "1")],
  [`${F}TS\nlet a\n${F}`, fused("typescript", "let a")],
  [`${F}\nbare\n${F}`, fused("python", "bare")],
  [`<python> </python>${F}sh\nls\n${F}`, fused("bash", "ls")],
  [`${F}cpp\nvector<int> a;\n${F}`, fused("cpp", "vector<int> a;", "Compilation: Finished\n")],
  ["<python>QUIET</python>", executed(FINISHED)],
  ["<python>RAISE</python>", executed(`${FINISHED}\nOutput:\nbefore\n\nErrors:\nTraceback\n\nStatus: Failed`)],
  [
    "<python>SPIN</python>",
    executed("Execution: TimeLimitExceeded (took 10.0013s)\n\nOutput:\nso far\nStatus: Failed"),
  ],
  ["<cpp>MISTYPED</cpp>", executed("Compilation: Finished\n\nStatus: Failed")],
  ["<cpp>TEMPLATES</cpp>", executed("Compilation: TimeLimitExceeded\nCompilation errors:\nnote\n\n")],
  [`${F}Cobol\nx\n${F}`, unknown("cobol")],
  [`${F}c++\nx\n${F}`, unknown("c")],
  ...["no code", "<python>open", "<python>x</Python>", `${F}python\nopen`, `${F}\n${F}`].map((text) => [text]),
]

const ran = ({ language = "python", version = "3.10.0", out = "", err = "", code = 0, signal = "None", ...used }) =>
  step(
    `Execution result:\n\nLanguage: ${language}\nVersion: ${version}\n\n--- STDOUT ---\n${out}\n\n--- STDERR ---\n${err}\n\nExit code: ${code}\nSignal: ${signal}\nCPU time: ${used.cpu ?? 8}ms\nMemory usage: ${used.memory ?? "1.12"}MB\n`,
    true,
  )
const echoed = (files, args = [], stdin = "") => ran({ out: JSON.stringify([files, args, stdin]) })
const refused = (body) => step(`Error: HTTP 400: ${JSON.stringify(body)}`, true, false)
export const xml = (inner) => `<piston><language>python</language>${inner}</piston>`
export const json = (content, more) => JSON.stringify({ language: "python", files: [{ content }], ...more })

export const pistonCases = [
  [
    `\n<piston>\n <language> python </language><version>3.10</version><args> a  b\nc </args><stdin> 1 2 </stdin>\n<file name="main.py">\nprint(1)\n </file><file/><other/></piston> `,
    echoed(
      [
        ["main.py", "\nprint(1)\n "],
        ["file1", ""],
      ],
      ["a", "b", "c"],
      "1 2",
    ),
  ],
  [xml("<file name='a&amp;b'>1 &lt; 2 &#x1F989;<![CDATA[ <&> ]]>\r\n</file>"), echoed([["a&b", "1 < 2 🦉 <&> \n"]])],
  [xml("<file>a<!-- c -->b<i>c</i>d</file>"), echoed([["file0", "ab"]])],
  [json("print(1)"), echoed([["file0.py", "print(1)"]])],
  [
    json("", { files: [{ name: "a/b.py", content: "é" }], args: ["x y", 2], stdin: " in " }),
    echoed([["a/b.py", "é"]], ["x y", 2], " in "),
  ],
  [json("x", { language: "c++" }), ran({ language: "c++", out: '[[["file0.c++","x"]],[],""]' })],
  [json("RAISE"), ran({ out: "before\n", err: "Traceback\n", code: "1 (RE)", cpu: "14.000000000000002" })],
  [json("SPIN"), ran({ code: "None (TO)", signal: "SIGKILL" })],
  [json("OLD"), ran({ cpu: 0, memory: "0.00" })],
  [json("MISTYPED"), ran({ version: "10.2.0", err: "error: expected ';'\n", code: "1 (RE)" })],
  [json("x", { language: "cobol" }), refused({ message: "cobol-* runtime is unknown" })],
  [json("x", { version: 3 }), refused({ message: "version is required as a string" })],
  [xml("<version/><file>x</file>"), refused({ message: "version is required as a string" })],
  [json(5), refused({ message: "files[0].content is required as a string" })],
  [json("x".repeat(110_000)), refused({ stack: "PayloadTooLargeError: request entity too large" })],
  ...[
    xml(""),
    xml("<file>1 < 2</file>"),
    xml("<file>a & b</file>"),
    xml("<file>&nbsp;</file>"),
    `Here: ${xml("<file>x</file>")}`,
    xml("<file>x</file>").repeat(2),
    "<piston><file>x</file></piston>",
    json("x", { files: [] }),
    json("x", { files: ["x"] }),
    json("x", { language: undefined }),
    json("x", { language: 5 }),
    "{not json}",
  ].map((text) => [text]),
]

/** The step of each case, in the form that the cases have. */
export async function play(cases, act) {
  const steps = []
  for (const [action] of cases) {
    const step = await act(action)
    steps.push(step.observation.invalid_reason ? [action] : [action, step])
  }
  return steps
}
