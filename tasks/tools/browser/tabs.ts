/** One episode's tabs, and what each command does to them. A command that cannot be done rejects with the reason. */
import type { BrowserContext, Target } from "puppeteer-core"
import { type Command, parseKeys } from "./commands.ts"
import { Tab } from "./tab.ts"
import type { Line } from "./tree.ts"

export const isWebAddress = (url: string): boolean =>
  url === "about:blank" || ["http:", "https:"].includes(URL.parse(url)?.protocol ?? "")

const MOST_TYPED = 10_000

export class Tabs {
  readonly #context: BrowserContext
  readonly #most: number
  readonly #tabs = new WeakMap<Target, Promise<Tab>>()
  /** Chromium still lists a tab while it closes. */
  readonly #closed = new WeakSet<Target>()
  #current: Target | undefined
  /** Chromium's own is one for all episodes. */
  #clipboard = ""

  constructor(context: BrowserContext, most: number) {
    this.#context = context
    this.#most = most
    context.on("targetcreated", (target) => {
      if (target.type() !== "page") return
      const isExtra = this.#open().length > most
      if (isExtra) this.#closed.add(target)
      this.#tabOf(target)
        .then((tab) => (isExtra ? tab.page.close() : undefined))
        .catch(() => {})
    })
  }

  #open(): Array<Target> {
    return this.#context.targets().filter((target) => target.type() === "page" && !this.#closed.has(target))
  }

  #tabOf(target: Target): Promise<Tab> {
    const tab =
      this.#tabs.get(target) ??
      target.page().then((page) => (page ? Tab.of(page) : Promise.reject(new Error("The tab has closed."))))
    this.#tabs.set(target, tab)
    return tab
  }

  list(): Array<{ readonly url: string; readonly current: boolean }> {
    return this.#open().map((target) => ({ url: target.url().slice(0, 200), current: target === this.#current }))
  }

  /** The last one, if the current one has closed. */
  async current(): Promise<Tab> {
    const open = this.#open()
    this.#current = open.find((target) => target === this.#current) ?? open.at(-1)
    return this.#current ? this.#tabOf(this.#current) : this.add()
  }

  async add(): Promise<Tab> {
    if (this.#open().length >= this.#most) throw new Error(`At most ${this.#most} tabs can be open.`)
    this.#current = (await this.#context.newPage()).target()
    return this.#tabOf(this.#current)
  }

  /** Tabs may share a process, so one that hangs ends only with them all. Cookies and storage stay. */
  async closeAll(): Promise<void> {
    for (const target of this.#open()) this.#closed.add(target)
    const cdp = await this.#context.browser().target().createCDPSession()
    const { targetInfos } = await cdp.send("Target.getTargets")
    const ours = targetInfos.filter(
      ({ type, browserContextId }) => type === "page" && browserContextId === this.#context.id,
    )
    await Promise.allSettled(ours.map(({ targetId }) => cdp.send("Target.closeTarget", { targetId })))
    await cdp.detach()
  }

  /** `lines` are what the agent last saw. */
  async perform(command: Command, lines: ReadonlyArray<Line>, signal: AbortSignal): Promise<void> {
    const tab = await this.current()
    const { mouse, keyboard } = tab.page
    const line = (id: string): Line => {
      const found = lines.find((line) => line.id === id)
      if (!found) throw new Error(`There is no [${id.slice(0, 20)}] in view.`)
      return found
    }
    switch (command.kind) {
      case "look":
        return
      case "click":
        return mouse.click(...(await tab.pointOn(line(command.id))))
      case "hover":
        return mouse.move(...(await tab.pointOn(line(command.id))))
      case "type":
        if (command.text.length > MOST_TYPED) throw new Error(`At most ${MOST_TYPED} characters can be typed at once.`)
        await mouse.click(...(await tab.pointOn(line(command.id))))
        await tab.press(["Control"], "a", ["selectAll"])
        await tab.press([], "Delete")
        for (const character of command.enter ? `${command.text}\n` : command.text) {
          signal.throwIfAborted()
          await keyboard.type(character)
        }
        return
      case "select":
        return tab.choose(line(command.id), command.option)
      case "press": {
        const keys = command.keys.length < 100 && parseKeys(command.keys)
        if (!keys) throw new Error("Give one key, after any of Control, Shift and Alt, such as Control+a.")
        if (keys.pastes) return this.#clipboard ? keyboard.sendCharacter(this.#clipboard) : undefined
        if (keys.copies) this.#clipboard = String(await tab.evaluate(`String(getSelection()).slice(0, ${MOST_TYPED})`))
        return tab.press(keys.held, keys.key)
      }
      case "scroll": {
        const by = `${command.direction === "up" ? "-" : "+"} innerHeight * 0.8`
        await tab.evaluate(`{
          const page = document.scrollingElement ?? document.body
          page.scrollTo({ top: page.scrollTop ${by}, behavior: "instant" })
        }`)
        return
      }
      case "goto": {
        if (!isWebAddress(command.url)) throw new Error("Only a whole http: or https: address can be opened.")
        const error = await tab.goto(new URL(command.url).href)
        if (error) throw new Error(error)
        return
      }
      case "go_back":
        return tab.travel(-1)
      case "go_forward":
        return tab.travel(1)
      case "new_tab":
        return void (await this.add())
      case "close_tab":
        this.#closed.add(tab.page.target())
        return tab.page.close()
      case "tab_focus": {
        const target = this.#open()[command.index]
        if (!target) throw new Error(`There is no tab ${command.index}. The first is 0.`)
        this.#current = target
        return (await this.#tabOf(target)).page.bringToFront()
      }
    }
  }
}
