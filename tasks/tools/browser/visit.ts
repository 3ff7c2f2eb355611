/**
 * One episode in the browser, with cookies, storage and a proxy of its own. Whatever a page does is a result, after
 * which there is a tab that works. A lost browser, or a start page's site that is down, is a fault.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import type { Allow } from "../addresses.ts"
import { type Running, TOO_LARGE } from "./chromium.ts"
import type { Command } from "./commands.ts"
import { placeOf, startProxy } from "./proxy.ts"
import type { View } from "./tab.ts"
import { Tabs } from "./tabs.ts"

interface Rules {
  readonly allow: Allow
  readonly seconds: number
  readonly settleSeconds: number
  readonly tabs: number
  readonly elements: number
  readonly bytes: number
  readonly sitePort?: number | undefined
}

export interface Outcome extends View {
  readonly tabs: ReturnType<Tabs["list"]>
  /** Why the command was not done, or not to its end. */
  readonly problem: string | undefined
}

export interface Visit {
  readonly first: Outcome
  /** One at a time. */
  step(command: Command): Effect.Effect<Outcome, Fault>
}

/** For what depends on no page of the agent's choosing. */
const PATIENCE = 120

const TOO_SLOW = "The page took too long."

export const openVisit = Effect.fnUntraced(function* (
  { browser, kill }: Running,
  urls: ReadonlyArray<string>,
  rules: Rules,
) {
  const attempt = <A>(seconds: number, work: (signal: AbortSignal) => Promise<A>) =>
    Effect.tryPromise({ try: work, catch: describe }).pipe(
      Effect.timeoutOrElse({ duration: seconds * 1000, orElse: () => Effect.fail(TOO_SLOW) }),
      Effect.result,
      Effect.tap(() => (browser.connected ? Effect.void : environmentFault("Chromium ended during the episode."))),
    )
  const must = <A>(work: (signal: AbortSignal) => Promise<A>) =>
    Effect.flatMap(attempt(PATIENCE, work), (result) => {
      if (Result.isSuccess(result)) return Effect.succeed(result.success)
      const fault = environmentFault(`Chromium stopped working: ${result.failure}`)
      return result.failure === TOO_SLOW ? Effect.andThen(kill, fault) : fault
    })

  const home = new Set(urls.filter((url) => url !== "about:blank").map(placeOf))
  const proxy = yield* startProxy({ ...rules, home })
  const context = yield* Effect.acquireRelease(
    must(() =>
      browser.createBrowserContext({
        proxyServer: proxy.url,
        proxyBypassList: ["<-loopback>"],
        downloadBehavior: { policy: "deny" },
      }),
    ),
    (context) => Effect.ignore(attempt(10, () => context.close())),
  )
  const tabs = new Tabs(context, rules.tabs)

  async function settle(signal: AbortSignal) {
    // A call that was given up must not open a tab in place of those that were closed.
    signal.throwIfAborted()
    await (await tabs.current()).settle(rules.settleSeconds, signal)
  }
  const look = async (): Promise<View> => (await tabs.current()).look(rules.elements)
  async function load(url: string, signal: AbortSignal) {
    await tabs.perform({ kind: "goto", url }, [], signal)
    await settle(signal)
  }

  for (const url of urls) {
    const tab = yield* must(() => tabs.add())
    const loaded = yield* attempt(PATIENCE, async (signal) => {
      await load(url, signal)
      const status = Number(await tab.evaluate("performance.getEntriesByType('navigation')[0].responseStatus"))
      if (status >= 500 || status === 429) throw new Error(`it answered with status ${status}.`)
    })
    if (Result.isFailure(loaded)) return yield* down(url, proxy.failure(tab.unreachable || url) ?? loaded.failure)
  }
  const opened = yield* attempt(PATIENCE, (signal) =>
    tabs.perform({ kind: "tab_focus", index: 0 }, [], signal).then(look),
  )
  if (Result.isFailure(opened)) return yield* down(urls[0] ?? "", opened.failure)
  let view = opened.success

  const answers = (stop: boolean) =>
    attempt(Math.min(rules.seconds, 5), async () => {
      const tab = await tabs.current()
      if (stop) await tab.stopLoading().catch(() => {})
      await tab.evaluate("0")
      return tab
    })

  /** Goes back to the page that was last seen, or else to an empty one. */
  const reopen = Effect.gen(function* () {
    const renew = must(() => tabs.closeAll().then(() => tabs.add()))
    proxy.reset()
    yield* renew
    const again = yield* attempt(rules.seconds, (signal) => load(view.url, signal).then(look))
    view = Result.isSuccess(again) ? again.success : yield* Effect.andThen(renew, must(look))
  })

  let interrupted = false
  const step = Effect.fnUntraced(function* (command: Command) {
    // A page may have hung since the last call.
    if (Result.isFailure(yield* answers(interrupted))) yield* reopen
    interrupted = true
    proxy.reset()
    const acted = yield* attempt(rules.seconds, (signal) =>
      tabs.perform(command, view.lines, signal).finally(() => settle(signal)),
    )
    let problem = Option.getOrUndefined(Result.getFailure(acted))
    const tab = yield* answers(problem === TOO_SLOW)
    // A page that moves on by itself fails the first look.
    const seen = Result.isFailure(tab)
      ? Result.fail(tab.failure)
      : yield* attempt(rules.seconds, (signal) => look().catch(() => settle(signal).then(look)))
    if (proxy.isSpent()) problem = TOO_LARGE

    if (Result.isFailure(seen)) {
      const why = seen.failure.includes(TOO_LARGE) ? TOO_LARGE : (problem ?? seen.failure)
      problem = `${why} All tabs were closed, and the last page was opened again.`
      yield* reopen
    } else {
      view = seen.success
      const unreachable = Result.isSuccess(tab) ? tab.success.unreachable : ""
      const failure = proxy.failure(unreachable)
      if (failure && home.has(placeOf(unreachable))) return yield* down(unreachable, failure)
      problem = failure ?? problem
    }
    interrupted = false
    return { ...view, tabs: tabs.list(), problem }
  })

  return { first: { ...view, tabs: tabs.list(), problem: undefined }, step } satisfies Visit
})

/** Names only the origin, since the rest may hold a secret. */
const down = (url: string, why: string) =>
  environmentFault(`The site ${URL.parse(url)?.origin} cannot be opened: ${why}`)
