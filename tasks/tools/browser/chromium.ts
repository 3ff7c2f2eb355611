/** The one Chromium that all episodes share. It is driven through a pipe, so no other program can reach it. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { Browser, ConnectionTransport } from "puppeteer-core"
import { lastWords } from "../../../core/environment/command.ts"
import type { Process } from "../../../core/environment/sandbox.ts"
import { describe, environmentFault } from "../../../core/errors.ts"
import type { Commons, OnHost } from "../../../core/tools/commons.ts"
import { VIEWPORT } from "./tree.ts"

/** Chromium wants its pipe as files 3 and 4, and hands a `mailto:` link to `xdg-email`, which is made to do nothing. */
const START = `
home=$(mktemp -d "$TMPDIR/XXXXXX") || exit
for opener in xdg-open xdg-email; do echo '#!/bin/sh' >"$home/$opener"; chmod +x "$home/$opener"; done
HOME=$home XDG_CONFIG_HOME=$home XDG_CACHE_HOME=$home PATH=$home:$PATH DBUS_SESSION_BUS_ADDRESS=disabled: \\
  "$@" --user-data-dir="$home/profile" 3<&0 4>&1 </dev/null >&2
code=$?; rm -rf "$home"; exit $code`

const FLAGS = [
  "--headless",
  "--remote-debugging-pipe",
  "--no-startup-window",
  "--no-first-run",
  "--password-store=basic",
  "--use-mock-keychain",
  "--disable-gpu",
  "--disable-dev-shm-usage",
  "--disable-extensions",
  "--disable-component-extensions-with-background-pages",
  "--disable-breakpad",
  "--hide-scrollbars",
  "--mute-audio",
  "--deny-permission-prompts",
  "--js-flags=--max-old-space-size=512",
  // A page behaves alike whether or not another episode's is in front.
  "--disable-background-timer-throttling",
  "--disable-backgrounding-occluded-windows",
  "--disable-renderer-backgrounding",
  "--disable-back-forward-cache",
  "--disable-hang-monitor",
  "--disable-prompt-on-repost",
  "--allow-pre-commit-input",
  // Only an episode's proxy leads anywhere: no name resolves, and all else is sent to a proxy that has only a name.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--proxy-server=socks5://nowhere.invalid",
  "--proxy-bypass-list=<-loopback>",
  "--webrtc-ip-handling-policy=disable_non_proxied_udp",
  "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-auto-reload",
  "--disable-client-side-phishing-detection",
  `--disable-features=${[
    "AutofillServerCommunication",
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "MediaRouter",
    "OptimizationHints",
    "PaintHolding",
    "Translate",
    "WebRtcHideLocalIpsWithMdns",
    // Each of these is a process for every window.
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
  ].join(",")}`,
]

const MOST_MESSAGE_BYTES = 2 ** 27

export const TOO_LARGE = "The page is too large to read."

/** Puppeteer asks for every page's console, with which one page could fill the pipe. Nothing here needs those events. */
const muted = (message: string): string => message.replace(/^(\{"method":"(?:Runtime|Log))\.enable"/, '$1.disable"')

/** Splits at zero bytes. A reply that is too large becomes an error, by the ids at its two ends. */
export function messageReader(deliver: (message: string) => void, most = MOST_MESSAGE_BYTES) {
  let parts: Array<Uint8Array> = []
  let size = 0
  function hold(part: Uint8Array) {
    parts.push(part)
    size += part.length
    if (size <= most) return
    const held = Buffer.concat(parts)
    parts = [Buffer.concat([held.subarray(0, 32), held.subarray(32).subarray(-128)])]
  }
  function finish() {
    const text = Buffer.concat(parts).toString()
    const whole = size <= most
    parts = []
    size = 0
    if (whole) return deliver(text)
    const [id, sessionId] = [/^\{"id":(\d+)/.exec(text)?.[1], /"sessionId":"(\w+)"\}$/.exec(text)?.[1]]
    if (id) deliver(JSON.stringify({ id: Number(id), sessionId, error: { code: -32000, message: TOO_LARGE } }))
  }
  return (chunk: Uint8Array): void => {
    let start = 0
    for (let end = chunk.indexOf(0); end >= 0; end = chunk.indexOf(0, start)) {
      hold(chunk.subarray(start, end))
      finish()
      start = end + 1
    }
    hold(chunk.subarray(start))
  }
}

const transportOf = Effect.fnUntraced(function* (process: Process) {
  const outbox = yield* Queue.unbounded<Uint8Array>()
  const transport: ConnectionTransport = {
    send: (message) => void Queue.offerUnsafe(outbox, Buffer.from(`${muted(message)}\0`)),
    close() {},
  }
  const read = messageReader((message) => transport.onmessage?.(message))
  yield* Effect.forkScoped(Stream.runForEach(Stream.fromQueue(outbox), process.write))
  yield* Stream.runForEach(process.stdout, (chunk) => Effect.sync(() => read(chunk))).pipe(
    Effect.ensuring(Effect.sync(() => transport.onclose?.())),
    Effect.forkScoped,
  )
  return transport
})

const launch = Effect.fnUntraced(
  function* (onHost: OnHost, program: string) {
    const { connect } = yield* Effect.promise(() => import("puppeteer-core"))
    // As root it starts only without its sandbox.
    const flags = process.getuid?.() === 0 ? [...FLAGS, "--no-sandbox"] : FLAGS
    const started = yield* onHost(["/bin/sh", "-c", START, "tiltyard-chromium", program, ...flags])
    const ending = yield* lastWords(started)
    const transport = yield* transportOf(started)
    // Every call has a limit of ours.
    const settings = { defaultViewport: VIEWPORT, networkEnabled: false, issuesEnabled: false, protocolTimeout: 0 }
    const connecting = Effect.tryPromise({ try: () => connect({ transport, ...settings }), catch: describe })
    return yield* Effect.raceFirst(
      Effect.catch(connecting, (why) => Effect.delay(environmentFault(`Chromium did not start: ${why}`), "5 seconds")),
      Effect.flatMap(ending, (how) => environmentFault(`Chromium ${how}`)),
    )
  },
  Effect.timeoutOrElse({ duration: "2 minutes", orElse: () => environmentFault("Chromium did not start in time.") }),
)

export interface Running {
  readonly browser: Browser
  /** For one that no longer answers. */
  readonly kill: Effect.Effect<void>
}

/** Starts it, or a new one if it has ended. */
export const sharedChromium = (commons: Commons["Service"], program: string) =>
  Effect.flatten(
    commons.shared(
      `text_browser ${program}`,
      Effect.map(Effect.scope, (scope) => {
        let running: Running | undefined
        return Effect.gen(function* () {
          if (running?.browser.connected) return running
          if (running) yield* running.kill
          const own = yield* Scope.fork(scope)
          const kill = Scope.close(own, Exit.void)
          const browser = yield* launch(commons.onHost, program).pipe(
            Scope.provide(own),
            Effect.onError(() => kill),
          )
          running = { browser, kill }
          return running
        }).pipe(Semaphore.makeUnsafe(1).withPermit)
      }),
    ),
  )
