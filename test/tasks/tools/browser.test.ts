import { createSocket } from "node:dgram"
import { once } from "node:events"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished, vi } from "vitest"
import { messageReader } from "../../../tasks/tools/browser/chromium.ts"
import { isAction, parseCommand } from "../../../tasks/tools/browser/commands.ts"
import { runtimes, start } from "../../support/cli.ts"
import { chatApi, listen } from "../../support/http.ts"
import { descendantsOf, folderWith, needs, stillRunning } from "../../support/machine.ts"
import { png } from "../../support/pictures.ts"
import { toolbox } from "../../support/tools.ts"
import { aimed, library, page, site, think, walker } from "./browser-cases.ts"
import { wav } from "./media-cases.ts"

/** The names that proxies looked up, which show any request of Chromium's own. None leaves this machine. */
const lookedUp = vi.hoisted(() => new Set())
vi.mock("node:dns/promises", () => ({
  lookup: async (name) => (lookedUp.add(name) && name === "localhost" ? [{ address: "127.0.0.1", family: 4 }] : []),
}))

const fault = (message) => ({ _tag: "Fault", message: expect.stringMatching(message) })
const soon = (read) => expect.poll(read)

/** Gives a function that starts an episode. Its `use` names an element by `at`, some of its line. */
async function browser(context, options, task) {
  needs(context, "chromium")
  const episode = await toolbox({ web: { builtin: "text_browser", ...options } }, task)
  return async (row) => {
    const own = await episode(row)
    let shown = ""
    async function use(name, { at, ...args } = {}) {
      const id = at && Number(aimed(`[@${at}]`, shown).slice(1, -1))
      const result = await own.call(`browser_${name}`, { id, ...args })
      shown = result.text
      return result
    }
    return { ...own, use, text: async (...given) => (await use(...given)).text }
  }
}

const chromiums = () => descendantsOf(process.pid).filter(({ command }) => command.includes("chromium"))
const mainChromium = () => chromiums().find(({ command }) => !/--type=|tiltyard-chromium|crashpad/.test(command))

it("shows pages and takes commands as VerlTool does", async (context) => {
  const { url } = await site(library)
  const { act } = await (await browser(context, { steps: 8 }))()
  const take = walker((action) => act(action, { url: `${url}/`, question: "When?" }))
  const shows = (path, title, lines, previous, valid = true) => {
    const tree = [`[#] RootWebArea '${title}' focused: True url: ${url}${path}`, ...lines].join("\n\t[#] ")
    const observation = `Objective: When?\n\nURL: ${url}${path}\nObservation:\n${tree}\nParsed Previous Action:\n${previous}\n`
    return { observation, done: false, valid }
  }
  const home = [
    "heading 'Welcome'",
    `link 'Long read' url: ${url}/long`,
    "StaticText 'Open every day'",
    "form ''\n\t\t[#] textbox 'Search' required: False",
    "button 'Press me'",
  ]
  expect(await take("")).toEqual(shows("/", "Library", home, "None", false))
  expect(await take("hover [@Press me]")).toEqual(shows("/", "Hovered", home, "hover [#]"))
  expect(await take("type [@Search] [a [b]]")).toEqual(
    shows("/find?q=a+%5Bb%5D", "Results", ["StaticText 'Found a [b]'"], "type [#] [a [b]]"),
  )
  await take("go_back")
  const top = ["StaticText 'At the top'"]
  expect(await take("click [@Long read]")).toEqual(shows("/long", "Long", top, "click [#]"))
  expect(await take("click [99999]")).toEqual(shows("/long", "Long", top, "click [#]", false))
  expect(await take("dance")).toEqual(shows("/long", "Long", top, "The action is invalid, please retry"))
  expect(await take("scroll [down]")).toEqual(shows("/long", "Long", ["StaticText 'Further down'"], "scroll [down]"))
  expect(await take("scroll [up]")).toEqual({ observation: "", done: true, valid: true })
  expect(await take("stop [Always]")).toEqual({ observation: "", done: true, valid: true })
})

it("keeps episodes apart, and their tabs, cookies, storage and clipboard with them", async (context) => {
  const { url } = await site({
    "/": ({ request }) =>
      page(
        "Shop",
        `<p>Cookie: ${request.headers.cookie}</p><p id="kept"></p><p>It's here</p><hr><p>42</p><input aria-label="Note">
         <select aria-label="Size" onchange="document.title = value"><option>Small<option>Large</select>
         <button onclick="alert('Saving'); document.cookie = localStorage.kept = 'a=1'; window.open('/')">Save</button>
         <script>kept.textContent = "Stored: " + localStorage.kept</script>`,
      ),
  })
  const episode = await browser(context, { url, tabs: 2 })
  const [one, other] = [await episode(), await episode()]
  expect(await one.text("look")).toMatch(/It's here".*'42'/s)
  expect(await one.text("select", { at: "Size", option: "Large" })).toContain("RootWebArea 'Large'")
  await one.use("type", { at: "Note", text: "private words", enter: false })
  for (const keys of ["Control+a", "Ctrl+x"]) await one.use("press", { keys })
  expect(await one.text("press", { keys: "Control+v" })).toContain("private words")
  await one.use("click", { at: "Save" })
  await soon(() => one.text("tab_focus", { index: 1 })).toMatch(/Tab 1 \(this one\).*Cookie: a=1.*Stored: a=1/s)
  expect(await one.text("new_tab")).toMatch(/^At most 2 tabs/)
  expect(await one.text("close_tab")).toContain("private words")

  expect(await other.text("look")).toMatch(/Cookie: undefined.*Stored: undefined/s)
  await other.use("click", { at: "Note" })
  for (const keys of ["Control+v", "Shift+Insert"]) expect(await other.text("press", { keys })).not.toContain("private")
})

it("reaches only the start page's site and what is allowed, and downloads nothing", async (context) => {
  let [connections, cancelled] = [0, 0]
  const closed = await listen((_, response) => response.end(`Reached ${++connections}`))
  const udp = createSocket("udp4").on("message", () => connections++)
  await once(udp.bind(0, "127.0.0.1"), "listening")
  onTestFinished(() => void udp.close())
  const opened = folderWith({ "xdg-email": '#!/bin/sh\ntouch "$0.ran"', "secret.html": "A secret" })
  const { PATH } = process.env
  process.env.PATH = `${opened}:${PATH}`
  onTestFinished(() => void Object.assign(process.env, { PATH }))
  const named = closed.url.replace("127.0.0.1", "localhost")
  const { url } = await site({
    "/": page(
      "Home",
      `<img src="${closed.url}/a"><iframe src="${named}/b"></iframe><a href="/file">Fetch it</a> <a href="mailto:a@b.test">Write</a>
       <a href="file://${opened}/secret.html">Local</a><form><input name="email" autocomplete="email"><input type="password"></form><script>
       const peer = new RTCPeerConnection({ iceServers: [{ urls: "stun:127.0.0.1:${udp.address().port}" }] })
       peer.createDataChannel("x")
       Promise.allSettled([
         fetch("${closed.url}/c"),
         new Promise((end) => (new WebSocket("${closed.url.replace("http", "ws")}").onclose = end)),
         new Promise((end) => (new Worker("/worker").onmessage = end)),
         new Promise((end) => ((peer.onicecandidate = end), peer.setLocalDescription())),
       ]).then(() => (document.title = "Tried"))</script>`,
    ),
    "/worker": ({ response }) =>
      response.setHeader("content-type", "text/javascript").end(`fetch("${closed.url}").finally(() => postMessage(0))`),
    "/away": ({ response }) => response.writeHead(302, { location: closed.url }).end(),
    "/file": ({ response }) => {
      response.setHeader("content-disposition", "attachment").once("close", () => cancelled++)
      response.write("x".repeat(9999))
    },
  })
  needs(context, "chromium")
  const servers = { web: { builtin: "text_browser", url, allow: "{{allow}}" } }
  const episode = await toolbox(servers, { dataset: [{ allow: false }, { allow: ["localhost"] }] })
  const { act, call } = await episode(0)
  const goto = (url) => call("browser_goto", { url })
  await soon(async () => (await call("browser_look")).text).toContain("'Tried'")
  const take = walker(act)
  await take("")
  for (const link of ["Fetch it", "Local", "Write"])
    expect((await take(`click [@${link}]`)).observation).toContain("'Tried'")
  await soon(() => cancelled).toBe(1)
  expect((await goto(`${url}/file`)).text).toMatch(/^That is a download/)
  for (const address of [`file://${opened}/secret.html`, "chrome://version", `view-source:${url}`, "javascript:1"])
    expect((await goto(address)).text).toMatch(/^Only a whole http/)
  for (const address of [closed.url, `${url}/away`])
    expect(await goto(address)).toMatchObject({ isError: true, text: expect.stringMatching(/^127.0.0.1 is a private/) })
  expect(connections).toBe(0)
  expect(readdirSync(opened)).not.toContain("xdg-email.ran")

  expect((await (await episode(1)).call("browser_goto", { url: named })).text).toContain("Reached")
  expect([...lookedUp]).toEqual(["localhost"])
})

it("charges a page that hangs, floods or is huge to its own call", async (context) => {
  const { url } = await site({
    "/": ({ response }) => {
      response.setHeader("set-cookie", "a=1")
      // An error's stack is written out only if the console is being sent somewhere.
      return page(
        "Home",
        `<button onclick="for (;;) console.log('x'.repeat(1e6))">Spin</button>
        <script>Error.prepareStackTrace = () => (document.title = "Heard"); console.log(new Error())</script>`,
      )
    },
    "/cookie": ({ request }) => page("Cookie", `Sent ${request.headers.cookie}`),
    "/silent": () => {},
    "/many": page("Many", "<i></i>".repeat(600)),
    "/heavy": page("Heavy", `<!--${"x".repeat(2 ** 23)}-->`),
    "/wordy": page("Wordy", "word ".repeat(5000)),
  })
  const options = { url, seconds: "{{seconds}}", elements: 500, bytes: "1M", characters: 300 }
  // A page that spins runs out of time twice, so the first two take as long as each other.
  const episode = await browser(context, options, { dataset: [4, 8, 60].map((seconds) => ({ seconds })) })
  const [spinning, waiting, calm] = [await episode(0), await episode(1), await episode(2)]
  for (const { use } of [calm, waiting, spinning]) await use("look")
  const stuck = [spinning.text("click", { at: "Spin" }), waiting.text("goto", { url: `${url}/silent` })]
  expect(await calm.text("goto", { url: `${url}/many` })).toMatch(/^The page is too large.*'Home'/s)
  expect(await calm.text("goto", { url: `${url}/heavy` })).toMatch(/^The page is too large/)
  expect(await calm.text("goto", { url: `${url}/wordy` })).toMatch(/^URL.{300,400}\[the rest is left out\]$/s)
  expect(await stuck[0]).toMatch(/^The page took too long. All tabs.*'Home'/s)
  expect(await stuck[1]).toMatch(/^The page took too long.\n.*'Home'/s)

  expect((await waiting.call("browser_goto", { url: `${url}/silent` }, 0.5)).text).toBe("The call ran out of time.")
  for (const { text } of [spinning, waiting]) expect(await text("goto", { url: `${url}/cookie` })).toContain("Sent a=1")
})

it("outlives a page's crash, faults when the browser or the site is lost, and starts another", async (context) => {
  const { url, stop } = await site({ ...library, "/busy": ({ response }) => response.writeHead(503).end("Busy") })
  const episode = await browser(context, { url })
  const first = await episode()
  await first.use("look")
  const renderers = chromiums().filter(({ command }) => command.includes("--type=renderer"))
  for (const { pid } of renderers) process.kill(pid, "SIGKILL")
  await soon(() => stillRunning(renderers)).toEqual([])
  expect(await first.text("look")).toContain("Welcome")

  process.kill(mainChromium().pid, "SIGKILL")
  await expect(first.use("look")).rejects.toMatchObject(fault(/^Chromium ended/))

  const second = await episode()
  expect(await second.text("look")).toContain("Welcome")
  await expect((await episode()).act("", { url: `${url}/busy?key=hush` })).rejects.toMatchObject(
    fault(/\d cannot.*503/),
  )
  await expect((await episode()).act("", { url: "file:///" })).rejects.toMatchObject(fault(/must be an http/))
  stop()
  await expect(second.use("click", { at: "Long read" })).rejects.toMatchObject(fault(/cannot be opened.*ECONNREFUSED/))
})

it.for(["bun", "deno"])("runs on %s, as the media tools do, and ends after kill -9", async (runtime, context) => {
  needs(context, "chromium")
  const { url, requests } = await site({ ...library, "/silent": () => {} })
  const task = {
    instruction: "Go.",
    mcpServers: {
      web: { builtin: "text_browser", url },
      eyes: { builtin: "pixel_reasoner", images: "a.png" },
      ears: { builtin: "audio_crop", audios: "a.wav" },
    },
    evaluators: [{ type: "answer", equals: "done" }],
  }
  const model = await chatApi([
    ["crop_image", '{"bbox_2d": [0, 0, 1, 1]}'],
    ["audio_crop", '{"time_window": [0, 1]}'],
    ["browser_look", "{}"],
    ["browser_goto", `{"url": "${url}/silent"}`],
  ])
  const cwd = folderWith({ "task.json": JSON.stringify(task), "a.png": png(56, 56), "a.wav": wav() })
  const flags = ["--engine", "openai", "--engine-url", model.url, "--model", "m", "--sandbox", "process"]
  const { pid, output } = start([...runtimes[runtime], "eval", "task.json", ...flags], { cwd })
  await soon(() => requests.includes("/silent") || output.stderr).toBe(true)
  expect(JSON.stringify(model.requests.at(-1).body.messages)).toMatch(/Image 2, of 56x56.*Sound 2: .*Welcome/)
  const started = chromiums()
  expect(started.length).toBeGreaterThan(2)
  process.kill(pid, "SIGKILL")
  await soon(() => stillRunning(started)).toEqual([])
})

it("names what is wrong with its options or its program", async () => {
  const folder = folderWith({ broken: '#!/bin/sh\necho "$@" >"$0.flags"; echo no display >&2; exit 3' })
  const open = (options) => toolbox({ web: { builtin: "text_browser", chromium: "./broken", ...options } }, { folder })
  await expect(open({ chromium: "no-such" })).rejects.toThrow("chromium: no-such was not found.")
  await expect(open({ url: "file:///etc" })).rejects.toThrow("url: must be an http")
  const { call } = await (await open())()
  await expect(call("browser_look")).rejects.toMatchObject(fault(/^Chromium exited with code 3: no display/))
  expect(readFileSync(join(folder, "broken.flags"), "utf8").includes("--no-sandbox")).toBe(process.getuid() === 0)
})

it("reads WebArena's commands", () => {
  expect(["", think("x"), "```x```", "<think></think>```x```", "<think></think> ```x"].map(isAction).join()).toBe(
    "true,true,false,false,false",
  )
  const commands = [
    "type [3] [a] [0]",
    "type[3][[0] b]",
    "scroll up",
    "goto [a] [1]",
    "click 3",
    "type [3] a",
    "",
    "stop",
  ]
  expect(commands.map(parseCommand)).toEqual([
    { kind: "type", id: "3", text: "a", enter: false },
    { kind: "type", id: "3", text: "[0] b", enter: true },
    { kind: "scroll", direction: "up" },
    { kind: "goto", url: "a" },
    ...Array(3).fill(undefined),
    "stop",
  ])
})

it("turns a reply that is too large into an error, however it is cut up", () => {
  const large = JSON.stringify({ id: 7, result: "x".repeat(2000), sessionId: "AB" })
  const bytes = Buffer.from(`"é"\0${large}\0{"method":"${"y".repeat(900)}"}\0"z"\0`)
  for (const size of [1, 7, 299, 9999]) {
    const messages = []
    const read = messageReader((message) => messages.push(JSON.parse(message)), 300)
    for (let at = 0; at < bytes.length; at += size) read(bytes.subarray(at, at + size))
    expect(messages).toEqual(["é", { id: 7, sessionId: "AB", error: expect.anything() }, "z"])
  }
})
