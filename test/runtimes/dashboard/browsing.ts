/** The real server in this process, and its page in a Chromium that can reach nothing else. */
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { launch } from "puppeteer-core"
import { afterAll, expect, onTestFinished, vi } from "vitest"
import { serveDashboard } from "../../../runtimes/view/job.ts"
import { folderWith, needs, root } from "../../support/machine.ts"

const args = [
  // No name resolves, and all but loopback goes to a proxy that has only a name.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--proxy-server=socks5://nowhere.invalid",
  "--disable-gpu",
  "--disable-features=WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton",
  ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
]

let browser = null
afterAll(async () => (await browser)?.close())

export async function serve(folder, port = 0) {
  const scope = Scope.makeUnsafe()
  const stop = () => Effect.runPromise(Scope.close(scope, Exit.void))
  onTestFinished(stop)
  const { url } = await Effect.runPromise(Scope.provide(serveDashboard([folder], "127.0.0.1", port), scope))
  return { url, stop }
}

export const soon = (read) => expect.poll(read, { interval: 20 })

/** The test fails if the page logs anything that is not in `allowed`, or asks another origin for anything. */
export async function browsing(context, folder, { allowed } = {}) {
  needs(context, "chromium")
  vi.stubEnv("TILTYARD_CACHE", folderWith())
  onTestFinished(() => void vi.unstubAllEnvs())
  browser ??= launch({ executablePath: String(execFileSync("which", ["chromium"])).trim(), pipe: true, args })
  const server = await serve(folder)
  const { TILTYARD_TOKEN: token } = process.env
  const url = token ? `${server.url}token/${token}/` : server.url
  const runs = async () => (await fetch(`${url}api/runs`)).json()
  await soon(async () => (await runs()).every(({ indexed }) => indexed === 1)).toBe(true)
  const keys = Object.fromEntries((await runs()).map(({ name, key }) => [name, key]))

  const page = await (await browser).newPage()
  const complaints = []
  page.on("console", (message) => allowed?.test(message.text()) || complaints.push(message.text()))
  page.on("pageerror", (error) => complaints.push(error.stack))
  page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`) && dialog.dismiss())
  page.on("request", (request) => {
    if (![url, "data:"].some((start) => request.url().startsWith(start))) complaints.push(request.url())
  })
  onTestFinished(async () => {
    await page.close()
    expect(complaints).toEqual([])
  })
  await page.setViewport({ width: 1280, height: 800 })

  const frames = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))))
  async function settled() {
    await frames()
    await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector("[aria-busy=true]"))
    await frames()
  }
  return {
    page,
    server,
    settled,
    /** `run` is a name. */
    async visit(view, { run, ...params } = {}) {
      await page.goto(`${url}#/${view}?${new URLSearchParams({ ...(run && { run: keys[run] ?? run }), ...params })}`)
      await settled()
    },
    async press(...names) {
      for (const name of names) {
        await page.keyboard.press(name)
        await settled()
      }
    },
    async tabTo(selector) {
      const isThere = () => page.evaluate((wanted) => document.activeElement.matches(wanted), selector)
      for (let presses = 0; !(await isThere()); presses++) {
        expect(presses, `Tab does not reach ${selector}`).toBeLessThan(80)
        await page.keyboard.press("Tab")
      }
      await frames()
    },
    /** Across the middle two fifths. Gives the zoom that the address then has. */
    async drag(selector) {
      const { x, y, width, height } = await (await page.$(selector)).boundingBox()
      await page.mouse.move(x + 0.3 * width, y + height / 2)
      await page.mouse.down()
      await page.mouse.move(x + 0.7 * width, y + height / 2, { steps: 2 })
      await frames()
      await page.mouse.up()
      const zoom = new URLSearchParams(await page.evaluate(() => location.hash))
      return ["from", "to"].map((name) => Number(zoom.get(name)))
    },
    texts: (selector) => page.$$eval(selector, (all) => all.map((each) => each.textContent)),
    attributes: (selector, name) =>
      page.$$eval(selector, (all, name) => all.map((each) => each.getAttribute(name)), name),
    focused: (name) => page.evaluate((name) => document.activeElement.getAttribute(name), name),
    address: async () => {
      const [view, query] = (await page.evaluate(() => location.hash)).slice(2).split("?")
      return { view, ...Object.fromEntries(new URLSearchParams(query)) }
    },
    overflow: () => page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth),
    /** What axe-core finds, with all its rules or only those named. */
    async violations(...rules) {
      if (await page.evaluate(() => !window.axe))
        await page.evaluate(readFileSync(join(root, "node_modules/axe-core/axe.min.js"), "utf8"))
      const options = { preload: false, resultTypes: ["violations"], ...(rules.length > 0 && { runOnly: rules }) }
      const { violations } = await page.evaluate(
        async (options) => ({ violations: (await axe.run(options)).violations }),
        options,
      )
      return violations.flatMap(({ id, nodes }) =>
        nodes.map(({ target, failureSummary }) => `${id} ${target}: ${failureSummary}`),
      )
    },
  }
}
