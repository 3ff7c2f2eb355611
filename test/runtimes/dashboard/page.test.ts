/** The dashboard in Chromium, against the real server and the runs' own lines. */
import { cpSync, readFileSync, utimesSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { sum } from "../../../core/sum.ts"
import { OWNER } from "../../../providers/host/spawn.ts"
import { readLog } from "../../support/cli.ts"
import { folderWith, root } from "../../support/machine.ts"
import { browsing, serve, soon } from "./browsing.ts"
import { AWKWARD, addAwkward, addLong, append, MARKUP, REMOTE, simulate } from "./runs.ts"

const ROWS = "tbody a"
const idsOf = (episodes) => episodes.map(({ id }) => id)
const chart = (title) => `[aria-label="${title} over steps"]`
const twoPlaces = (value) => value.toFixed(2).replace("-", "−")
const isTrained = ({ split }) => split === "train"

it("overlays runs, and leads from a point of a curve to its episodes, by keyboard", async (context) => {
  const folder = folderWith()
  const [fast, slow] = [simulate(folder, "fast"), simulate(folder, "slow", { seed: 1, pace: 0.2 })]
  const summary = join(simulate(folder, "baseline", { command: "eval", episodes: 16 }).run, "summary.json")
  const about = (mean) => ({ mean, low: mean - 0.1, high: mean + 0.1 })
  const pass = [1, 4].map((k) => ({ k, tasks: 2, any: about(0.2 * k), all: about(0.2 / k) }))
  const baseline = { ...JSON.parse(readFileSync(summary, "utf8")), splits: { heldOut: about(0.25) }, pass }
  writeFileSync(summary, JSON.stringify(baseline))
  const { page, visit, press, tabTo, focused, texts, attributes, address } = await browsing(context, folder)
  await visit("overview", { run: "fast" })

  const heldOut = readLog(fast.run, "held-out").at(-1)
  const [last, count] = [fast.steps.at(-1), fast.episodes.length]
  expect((await texts(".headlines .value")).slice(0, 4)).toEqual([
    "4",
    twoPlaces(last.reward),
    twoPlaces(heldOut.mean),
    `${count}`,
  ])
  const rewards = [(reward) => reward >= 1, (reward) => reward > 0 && reward < 1, (reward) => reward === 0]
  const counts = rewards.map((holds) => fast.episodes.filter(({ reward }) => holds(reward)).length)
  expect(await texts(".counts:first-child b")).toEqual(counts.filter(Boolean).map(String))
  const latest = (title) => attributes(chart(title), "aria-valuetext")
  expect(await latest("Staleness")).toEqual([`step 4: fast ${last.staleness}, slow ${slow.steps[3].staleness}`])
  expect((await latest("Throughput"))[0]).toContain(`fast ${Math.round(last.engine.tokensPerSecond)},`)
  expect((await latest("Length"))[0]).toContain(`fast ${Math.round(last.sampledTokens / last.trainedOn)},`)
  expect((await latest("Entropy"))[0]).toMatch(/^step 4: fast 0\.\d+, slow 0\.\d+$/)
  expect((await latest("Held-out reward"))[0]).toContain(`(${twoPlaces(heldOut.low)} to ${twoPlaces(heldOut.high)})`)
  const drawn = () =>
    page.$eval(`${chart("Reward")} canvas`, (canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
      const pixels = new Set(new Uint32Array(data.buffer))
      return [0xffb27200, 0xff008ad9].map((colour) => pixels.has(colour))
    })
  expect(await drawn()).toEqual([true, true])

  await tabTo("[title=baseline] input")
  await press("Space")
  await tabTo(chart("Reward"))
  await press("Home", "ArrowRight")
  const values = [fast.steps[1].reward, slow.steps[1].reward, baseline.mean].map(twoPlaces)
  expect(await focused("aria-valuetext")).toBe(`step 2: fast ${values[0]}, slow ${values[1]}, baseline ${values[2]}`)
  expect(await texts(".tip div b")).toEqual(values)
  expect((await latest("Held-out reward"))[0]).toContain("baseline 0.25")
  await press("+")
  expect(await address()).toMatchObject({ from: "1", to: "3" })
  await press("Enter")
  const inStep = fast.episodes.filter((each) => each.step === 2 && isTrained(each))
  expect(await attributes(ROWS, "title")).toEqual(idsOf(inStep).reverse())

  await page.goBack()
  await page.locator("[title=fast] input").click()
  await soon(drawn).toEqual([false, true])

  await visit("overview", { run: "baseline" })
  expect((await texts(".headlines div")).slice(0, 4)).toEqual([
    `Mean reward${twoPlaces(baseline.mean)}95%: ${twoPlaces(baseline.low)} to ${twoPlaces(baseline.high)}`,
    "pass@10.2095%: 0.10 to 0.30",
    "pass@4 (any)0.8095%: 0.70 to 0.90",
    "pass^4 (all)0.0595%: −0.05 to 0.15",
  ])
})

it("filters, sorts and pages episodes, with an address for each state", async (context) => {
  const folder = folderWith()
  const { episodes } = simulate(folder, "run", { episodes: 96 })
  const { page, visit, press, tabTo, focused, texts, attributes, address, settled } = await browsing(context, folder)
  const listed = () => attributes(ROWS, "title")
  const latest = (holds) => idsOf(episodes.filter(holds)).reverse().slice(0, 50)
  await visit("overview")

  await press("/")
  await page.keyboard.type("ZOË 4")
  await soon(() => texts(".empty h2")).toEqual(["No episode matches"])
  await page.keyboard.press("Backspace")
  const says = (each) => JSON.stringify(each.messages).includes("Zoë ")
  await soon(listed).toEqual(latest(says))
  await tabTo("[name=minReward]")
  await page.keyboard.type("1\n")
  await soon(listed).toEqual(latest((each) => says(each) && each.reward >= 1))
  await page.reload()
  await soon(listed).toEqual(latest((each) => says(each) && each.reward >= 1))
  // Each field is one step back, however many keys were typed in it.
  await page.goBack()
  await soon(listed).toEqual(latest(says))
  await page.goBack()
  await soon(listed).toEqual(latest(() => true))
  expect(await page.$$eval("search input", (all) => all.map(({ value }) => value).join(""))).toBe("")

  for (const [name, value, holds] of [
    ["fault", "any", ({ fault }) => fault],
    ["stop", "fault", ({ stop }) => stop === "fault"],
    ["split", "heldOut", ({ split }) => split === "heldOut"],
    ["tool", "find_order", ({ trace }) => trace.calls.some(({ tool }) => tool === "find_order")],
    ["task", episodes[40].task, ({ task }) => task === episodes[40].task],
  ]) {
    await visit("episodes")
    await page.locator(`[name=${name}]`).fill(value)
    expect(latest(holds)).not.toEqual([])
    await soon(listed).toEqual(latest(holds))
  }

  await visit("episodes")
  await page.focus("[aria-label=Pages] button")
  await tabTo("th:first-child button")
  await press("Enter")
  await page.focus("[aria-label=Pages] button:last-child")
  await press("Enter")
  expect(await listed()).toEqual(idsOf(episodes.slice(50, 100)))
  await press("j", "j", "Enter", "k", "k")
  expect(await address()).toMatchObject({ view: "episode", id: episodes[49].id })
  expect(await texts("h1")).toEqual([episodes[49].task])
  await press("u")
  expect(await focused("title")).toBe(episodes[49].id)

  await page.locator("th::-p-text(Reward)").click()
  await settled()
  expect(new Set(await texts("tbody .score"))).toEqual(new Set(["1.00"]))
})

it("shows an episode's transcript, tokens and group from its own link, behind a token", async (context) => {
  vi.stubEnv("TILTYARD_TOKEN", "for-this-test")
  const folder = folderWith()
  const { run, episodes } = simulate(folder, "run")
  addLong(run, 100_000)
  const episode = episodes.find(
    (each) => isTrained(each) && !each.fault && each.trace.calls.some(({ isError }) => isError),
  )
  const { id, messages, verdicts, trace, sequences } = episode
  const { page, visit, press, tabTo, focused, texts, attributes } = await browsing(context, folder)
  await visit("episode", { id })

  const calls = messages.flatMap(({ tool_calls }) => tool_calls ?? [])
  expect(await texts(".call b")).toEqual(calls.map((call) => call.function.name))
  expect(await attributes(".call", "class")).toEqual(
    trace.calls.map(({ isError }) => (isError ? "call failed" : "call")),
  )
  expect(await texts(".reasoning .text")).toEqual(messages.flatMap(({ reasoning_content }) => reasoning_content || []))
  const failed = messages.filter(({ role }) => role === "tool").filter((_, at) => trace.calls[at].isError)
  expect(await texts(".failed .result")).toEqual(failed.map(({ content }) => content))
  expect(await texts(".verdicts li")).toEqual(
    verdicts.map((each) => each.evaluator + twoPlaces(each.score) + each.reason),
  )

  await press("g")
  const group = episodes.filter((each) => each.group === episode.group && !each.fault)
  const gaps = group.map(({ reward }) => reward - sum(group.map((each) => each.reward)) / group.length)
  const deviation = Math.sqrt(sum(gaps.map((gap) => gap ** 2)) / (group.length - 1))
  const advantages = gaps.map((gap) => gap / (deviation + 1e-6)).sort((a, b) => b - a)
  expect(new Set(advantages).size).toBeGreaterThan(1)
  expect(await texts(".advantage b")).toEqual(advantages.map((each) => (each > 0 ? "+" : "") + twoPlaces(each)))
  expect(await texts(".member.chosen h2")).toEqual([id])
  expect(await texts(".message.user")).toHaveLength(1)

  await press("t")
  const [{ promptIds, responseIds, mask, logprobs }] = sequences
  const kinds = (await attributes(".tokens span", "class")).map((names) => names.split(" ")[0])
  expect(kinds).toEqual(
    [...promptIds.map(() => "prompt"), ...mask.map((bit) => (bit ? "sampled" : "given"))].slice(0, kinds.length),
  )
  expect(kinds).toContain("given")
  await tabTo(".tokens")
  await press("ArrowDown", "ArrowLeft")
  const at = mask.indexOf(0) - 1
  expect(await focused("aria-valuetext")).toContain(
    `Id ${responseIds[at]}, Mask 1, Log-probability ${logprobs[at].toFixed(4).replace("-", "−")}`,
  )
  expect(await texts(".here")).toEqual(["<|im_end|>"])

  await visit("episode", { id: "long", tab: "tokens", colour: "logprob" })
  expect((await attributes(".tokens span", "class")).slice(0, 5)).toEqual([
    "unsampled",
    "shade-0 here",
    "shade-2",
    "shade-3",
    "shade-4",
  ])
  expect((await texts(".tokens"))[0].replaceAll("↵", "")).toHaveLength(100_000)
  await tabTo(".jumps button")
  await press("Enter")
  expect(await focused("aria-valuetext")).toContain("Position 99,999")
  expect(await (await page.$(".here.shade-5")).isIntersectingViewport()).toBe(true)
  expect(await page.$$eval(".tokens span", ({ length }) => length)).toBeLessThan(10_000)
})

it("draws the timeline and the tools' figures", async (context) => {
  const folder = folderWith()
  const { episodes, steps } = simulate(folder, "run")
  const { page, visit, press, tabTo, focused, texts, attributes, address, settled, drag } = await browsing(
    context,
    folder,
  )
  await visit("overview")

  await press("2")
  expect(await texts(".step-track > :not(.held-out)")).toEqual(
    steps.slice(1).map(({ step, limitedBy }) => `${step} the ${limitedBy}`),
  )
  expect(await texts(".limits td:nth-child(3)")).toEqual(
    steps.slice(1).map(({ engine }) => `${Math.round(engine.busy * 100)}%`),
  )
  const shown = episodes.filter(({ step }) => step > 1).sort((a, b) => a.trace.began - b.trace.began)
  const acquiring = shown.flatMap(({ trace }) => trace.spans.filter(([place]) => place === "acquire"))
  expect((await attributes(".bars .at-acquire", "d"))[0].match(/M/g)).toHaveLength(acquiring.length)
  await tabTo(".lanes")
  await press("ArrowRight", "+", "+")
  expect(await focused("aria-valuetext")).toContain(`${shown[1].id}: reward`)
  await press("Enter")
  expect(await address()).toMatchObject({ view: "episode", id: shown[1].id })
  await page.goBack()
  await settled()
  expect(await texts(".pointed a, .pointed button")).toEqual([shown[1].id, "Zoom out"])
  const { x, y, width, height } = await (await page.$(".outline")).boundingBox()
  await page.mouse.click(x + width / 2, y + height / 2)
  expect(await address()).toMatchObject({ view: "episode", id: shown[1].id })
  await page.goBack()
  await settled()
  await page.locator(".pointed button").click()
  const [from, to] = await drag(".lanes")
  const [first, end] = [
    shown[0].trace.began,
    Math.max(...shown.map(({ trace }) => trace.began + Math.max(...trace.spans.map(([, , to]) => to)))),
  ]
  expect([from, to].map((time) => (time - first) / (end - first))).toEqual([expect.closeTo(0.3), expect.closeTo(0.7)])

  await press("4")
  const callsOf = (some, name) => some.flatMap(({ trace }) => trace.calls).filter(({ tool }) => tool === name)
  const trained = episodes.filter(isTrained)
  const names = await texts("tbody .pick")
  expect(names.toSorted()).toEqual(
    [...new Set(trained.flatMap(({ trace }) => trace.calls.map(({ tool }) => tool)))].sort(),
  )
  expect(await texts("td:nth-child(2)")).toEqual(names.map((name) => `${callsOf(trained, name).length}`))
  expect(await texts("td:nth-child(4)")).toEqual(
    names.map((name) => `${callsOf(trained, name).filter(({ isError }) => isError).length}`),
  )
  await tabTo(chart("Calls"))
  const inLast = trained.filter(({ step }) => step === 4)
  expect(await focused("aria-valuetext")).toContain(
    `get_order ${twoPlaces(callsOf(inLast, "get_order").length / inLast.length)}`,
  )
  expect((await attributes(chart("Errors"), "aria-valuetext"))[0]).toContain("search_policy 0%")
  expect((await attributes(chart("Latency"), "aria-valuetext"))[0]).toMatch(/get_order \d+ ms/)

  expect(await drag(`${chart("Calls")} .u-over`)).toEqual([2, 3])

  await press("?")
  expect(await texts("dialog[open] h2")).toEqual(["Keys"])
  await press("Enter")
  expect(await focused("aria-label")).toBe("Calls over steps")
})

it("shows markup as text in every view, fits a phone, and satisfies axe-core in light and dark", async (context) => {
  const folder = folderWith()
  const name = `<b id=made>${"long".repeat(30)}`
  addAwkward(simulate(folder, name, { episodes: 8, steps: 2, heldOut: 1 }).run)
  simulate(folder, "other", { command: "eval", episodes: 8 })
  const { page, visit, press, texts, attributes, overflow, violations } = await browsing(context, folder)
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)

  for (const [view, params] of [
    ["overview"],
    ["timeline"],
    ["episodes"],
    ["tools"],
    ["episode", { id: AWKWARD, tab: "group" }],
    ["episode", { id: AWKWARD, tab: "tokens", colour: "logprob" }],
    ["episode", { id: AWKWARD, text: "NEEDLE" }],
  ]) {
    const where = `${view} ${params?.tab ?? ""}`
    await visit(view, { run: name, ...params })
    if (view === "timeline") await page.evaluate(() => document.querySelector(".lanes").focus({ focusVisible: true }))
    if (view !== "timeline") expect((await texts("main"))[0], where).toContain(MARKUP)
    expect(await texts("body :is(script, #made, img[onerror])"), where).toEqual([])
    expect(await overflow(), where).toBe(0)
    const light = await background()
    expect(await violations(), where).toEqual([])

    await press("d")
    expect(await background()).not.toBe(light)
    await page.setViewport({ width: 390, height: 800 })
    await soon(overflow).toBe(0)
    expect(await violations("color-contrast", "link-in-text-block", "scrollable-region-focusable"), where).toEqual([])
    await page.keyboard.press("d")
    await page.setViewport({ width: 1280, height: 800 })
  }

  expect(await page.title()).toContain(MARKUP)
  expect(await page.$$eval(".transcript img", (all) => all.map(({ naturalWidth }) => naturalWidth))).toEqual([900])
  expect(await texts(".message.user .code")).toEqual([REMOTE])
  expect(await texts(".said > .text")).toContain("␛[31m⟨U+202E⟩evil")
  expect(await texts("mark")).toEqual(["needle"])
  await page.locator(".more").click()
  await soon(() => attributes(".more", "aria-expanded")).toEqual(["false"])
  expect(await texts("mark")).toEqual([])

  await visit("tools", { run: name })
  await page.locator("td.quiet + td a").click()
  await soon(() => attributes(".episodes a", "title")).toEqual([AWKWARD])
})

it("follows a live run without taking the focus or what is typed, and outlives its server", async (context) => {
  const folder = folderWith()
  const { run, episodes, steps } = simulate(folder, "run", { finished: false })
  writeFileSync(join(run, "lock.1"), OWNER)
  const { page, server, visit, press, texts, attributes, focused } = await browsing(context, folder, {
    allowed: /net::ERR_/,
  })
  const like = episodes.findLast(({ split, fault }) => split === "train" && !fault)
  let added = 0
  const poll = () => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")))
  function grow() {
    append(run, "episodes", [{ ...like, id: `new ${++added}`, step: 4 + added, reward: 0.125 * added }])
    append(run, "steps", [{ ...steps[0], step: 4 + added }])
    utimesSync(join(run, "lock.1"), new Date(), new Date())
  }

  await visit("overview")
  expect(await texts("header .badge")).toEqual(["live"])
  await page.focus(chart("Entropy"))
  await page.evaluate(() => scrollTo(0, 200))
  grow()
  await soon(() => attributes(chart("Reward"), "aria-valuemax")).toEqual(["5"])
  expect([await focused("aria-label"), await page.evaluate(() => scrollY)]).toEqual(["Entropy over steps", 200])

  await press("/")
  await page.keyboard.type("kitchen")
  await page.keyboard.press("ArrowLeft")
  grow()
  await poll()
  await soon(async () => (await attributes(ROWS, "title"))[0]).toBe("new 2")
  await page.keyboard.type("!")
  expect(await page.evaluate(() => document.activeElement.value)).toBe("kitche!n")

  await press("Backspace", "Enter", "Escape", "j")
  grow()
  await poll()
  await soon(() => texts(".title")).toEqual([expect.stringContaining("Held still")])
  expect([await focused("title"), (await attributes(ROWS, "title"))[0]]).toEqual(["new 2", "new 2"])

  await server.stop()
  await press("/")
  await poll()
  await soon(() => texts(".news")).toEqual([expect.stringContaining("The server does not answer.")])
  expect(await attributes(ROWS, "title")).toHaveLength(50)
  await serve(folder, Number(new URL(server.url).port))
  await soon(async () => (await attributes(ROWS, "title"))[0]).toBe("new 3")
  await soon(() => texts(".news")).toEqual([""])
})

it("says what is missing: runs, traces, tokens, tools, or what a link names", async (context) => {
  const folder = folderWith()
  const { page, visit, texts } = await browsing(context, folder, { allowed: /status of 40[04]/ })
  await visit("overview")
  expect(await texts("h1")).toEqual(["No runs yet"])

  cpSync(join(root, "test/stored/eval-1"), join(folder, "old"), { recursive: true })
  await page.reload()
  await soon(async () => (await texts(".headlines .value")).slice(0, 2)).toEqual(["0.50", "2"])
  await soon(() => texts(".lowest li")).toEqual(["0.00task/1odd", "1.00task/0even"])
  for (const [view, params, words] of [
    ["timeline", {}, "No episode here has a trace"],
    ["tools", {}, "No episode has called a tool"],
    ["episode", { id: "0:task/1:0", tab: "tokens" }, "This episode has no tokens"],
    ["episode", { id: "gone" }, 'There is no episode "gone"'],
    ["episodes", { page: 7 }, "The list ends before this page"],
    ["episodes", { stop: "never" }, "stop"],
    ["overview", { run: "gone" }, "a run that is not here"],
  ]) {
    await visit(view, params)
    expect(await texts(".empty")).toEqual([expect.stringContaining(words)])
  }
})
