/** One tab: reading it, and using its mouse and keyboard. Any promise here may never settle, if the page hangs. */
import { EventEmitter, once } from "node:events"
import { setTimeout as sleep } from "node:timers/promises"
import type { CDPSession, KeyInput, Page } from "puppeteer-core"
import { TOO_LARGE } from "./chromium.ts"
import { isInView, type Line, linesOf, partInView, type Rect } from "./tree.ts"

export interface View {
  readonly url: string
  readonly lines: ReadonlyArray<Line>
}

/**
 * WebArena measures every node by script. A snapshot gives the same at once, but for the insides of inputs, which it
 * lacks, and list markers, which some versions of Chromium let no script measure. Only those are measured.
 */
const MOST_MEASURED = 2000

const RECT = `function () {
  const range = this.nodeType === 3 && document.createRange()
  if (range) range.selectNode(this)
  return (range || this).getBoundingClientRect().toJSON()
}`

const CHOOSE = `function (wanted) {
  const option = [...(this.options ?? [])].find(({ label, value }) => label === wanted || value === wanted)
  if (!option || option.disabled || this.disabled) return false
  option.selected = true
  for (const type of ["input", "change"]) this.dispatchEvent(new Event(type, { bubbles: true }))
  return true
}`

export class Tab {
  readonly page: Page
  readonly #cdp: CDPSession
  readonly #events = new EventEmitter()
  #loading = false
  /** A page that has crashed never answers. */
  readonly #crash = Promise.withResolvers<never>()
  /** The URL in whose place it shows an error page, if it does. */
  unreachable = ""

  private constructor(page: Page, cdp: CDPSession) {
    this.page = page
    this.#cdp = cdp
    this.#crash.promise.catch(() => {})
  }

  static async of(page: Page): Promise<Tab> {
    page.on("dialog", (dialog) => {
      const answer = dialog.type() === "beforeunload" ? dialog.accept() : dialog.dismiss()
      answer.catch(() => {})
    })
    const cdp = await page.createCDPSession()
    const tab = new Tab(page, cdp)
    // A tab and its top frame have one id.
    const { targetId } = (await cdp.send("Target.getTargetInfo")).targetInfo
    const rest = () => {
      tab.#loading = false
      tab.#events.emit("rest")
    }
    cdp.on("Page.frameNavigated", ({ frame }) => {
      if (frame.id === targetId) tab.unreachable = frame.unreachableUrl ?? ""
    })
    cdp.on("Page.frameStartedLoading", ({ frameId }) => {
      if (frameId === targetId) tab.#loading = true
    })
    cdp.on("Page.frameStoppedLoading", ({ frameId }) => frameId === targetId && rest())
    page.once("close", rest).once("error", () => {
      tab.#crash.reject(new Error("The page crashed."))
      rest()
    })
    await Promise.all([
      cdp.send("Page.enable"),
      cdp.send("Page.setInterceptFileChooserDialog", { enabled: true }),
      cdp.send("Emulation.setFocusEmulationEnabled", { enabled: true }),
      cdp.send("Accessibility.enable"),
    ])
    return tab
  }

  async evaluate(expression: string): Promise<unknown> {
    const reply = this.#cdp.send("Runtime.evaluate", { expression, returnByValue: true })
    return (await Promise.race([this.#crash.promise, reply])).result.value
  }

  async #callOn(backendNodeId: number, functionDeclaration: string, value?: string): Promise<unknown> {
    const { objectId = "" } = (await this.#cdp.send("DOM.resolveNode", { backendNodeId, objectGroup: "tab" })).object
    const call = { objectId, functionDeclaration, arguments: [{ value }], returnByValue: true }
    return (await this.#cdp.send("Runtime.callFunctionOn", call)).result.value
  }

  /** Gives a script time to act, and waits for any page that it began to load. */
  async settle(seconds: number, signal: AbortSignal): Promise<void> {
    await sleep(seconds * 1000, undefined, { signal })
    await this.evaluate("0").catch(() => {})
    while (this.#loading) await once(this.#events, "rest", { signal })
  }

  /** Gives Chromium's error, if it has one. */
  async goto(url: string): Promise<string | undefined> {
    const { errorText, isDownload } = await this.#cdp.send("Page.navigate", { url })
    return isDownload ? "That is a download, which is not allowed." : errorText
  }

  async travel(steps: 1 | -1): Promise<void> {
    const { entries, currentIndex } = await this.#cdp.send("Page.getNavigationHistory")
    const entry = entries[currentIndex + steps]
    if (entry) await this.#cdp.send("Page.navigateToHistoryEntry", { entryId: entry.id })
  }

  async stopLoading(): Promise<void> {
    await this.#cdp.send("Page.stopLoading")
    this.#loading = false
  }

  async look(mostElements: number): Promise<View> {
    if (Number(await this.evaluate("document.getElementsByTagName('*').length")) > mostElements)
      throw new Error(TOO_LARGE)
    const [document] = (await this.#cdp.send("DOMSnapshot.captureSnapshot", { computedStyles: [] })).documents
    const { nodes } = await this.#cdp.send("Accessibility.getFullAXTree")
    const { layout, scrollOffsetX = 0, scrollOffsetY = 0 } = document ?? {}
    const elements = document?.nodes.backendNodeId ?? []
    const rects = new Map<number, Rect>()
    layout?.bounds.forEach(([x = 0, y = 0, width = 0, height = 0], at) => {
      const element = elements[layout.nodeIndex[at] ?? -1] ?? -1
      if (!rects.has(element)) rects.set(element, { x: x - scrollOffsetX, y: y - scrollOffsetY, width, height })
    })
    const known = new Set(elements)
    for (const pseudo of document?.nodes.pseudoType?.index ?? []) {
      const element = elements[pseudo] ?? -1
      const rect = rects.get(element)
      if (rect && isInView(rect) && rects.delete(element)) known.delete(element)
    }
    const others = nodes.flatMap(({ backendDOMNodeId: id }) => (id === undefined || known.has(id) ? [] : [id]))
    await Promise.allSettled(
      others.slice(0, MOST_MEASURED).map(async (id) => rects.set(id, (await this.#callOn(id, RECT)) as Rect)),
    )
    await this.#cdp.send("Runtime.releaseObjectGroup", { objectGroup: "tab" })
    return { url: String(await this.evaluate("location.href.slice(0, 8192)")), lines: linesOf(nodes, rects) }
  }

  /** The middle of what is in view of it. For a link that wraps, that of its first line. */
  async pointOn({ element, rect }: Line): Promise<[number, number]> {
    const { quads } = await this.#cdp.send("DOM.getContentQuads", { backendNodeId: element })
    const boxes = quads.map(([x = 0, y = 0, , , right = 0, bottom = 0]) => ({
      x,
      y,
      width: right - x,
      height: bottom - y,
    }))
    const { x, y, width, height } =
      boxes.map(partInView).find(({ width, height }) => width * height > 0) ?? partInView(rect)
    return [x + width / 2, y + height / 2]
  }

  async choose({ element }: Line, option: string): Promise<void> {
    if ((await this.#callOn(element, CHOOSE, option)) !== true) throw new Error("It has no such option to choose.")
  }

  /** Puppeteer rejects a key that it does not know. */
  async press(modifiers: ReadonlyArray<KeyInput>, key: string, commands: Array<string> = []): Promise<void> {
    const { keyboard } = this.page
    for (const modifier of modifiers) await keyboard.down(modifier)
    try {
      await keyboard.press(key as KeyInput, { commands })
    } finally {
      for (const modifier of modifiers.toReversed()) await keyboard.up(modifier)
    }
  }
}
