/** Which requests are let in: as many as may wait, and no client's retry of one that has changed a shared server. */
import * as Effect from "effect/Effect"
import type { HonoRequest } from "hono"
import { remember } from "../recent.ts"
import { invalid, Refusal } from "./refusal.ts"

/** Of all the requests that wait or are being answered. */
const MOST = { choices: 4096, characters: 2 ** 28 }

export function checkChoices(choices: number): void {
  if (choices > MOST.choices) throw invalid("prompt", `a request may ask for ${MOST.choices} choices at most.`)
}

async function digestOf(text: string): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text))
  return String.fromCharCode(...new Uint8Array(digest))
}

export function makeAdmission() {
  const open = { choices: 0, characters: 0 }
  /** The digests of the requests that have called a shared server. */
  const changedShared = new Map<string, true>()

  return async (request: HonoRequest, choices: number) => {
    const body = await request.text()
    const [digest, characters] = [await digestOf(body), body.length]
    // After a time-out or a lost connection, a client retries with no header of ours to go by. OpenAI's say that they do.
    if (Number(request.header("x-stainless-retry-count")) > 0 && changedShared.has(digest)) {
      const message = "An earlier try of this request called a shared server, and a retry could repeat that call."
      throw new Refusal({ status: 409, code: "already_acted", message })
    }
    const count = (sign: number) => {
      open.choices += sign * choices
      open.characters += sign * characters
    }
    const enter = Effect.suspend(() => {
      if (open.choices + choices <= MOST.choices && open.characters + characters <= MOST.characters)
        return Effect.sync(() => count(1))
      const message = `${open.choices} choices are waiting or under way, which leaves no room for this request.`
      return Effect.fail(new Refusal({ status: 429, code: "overloaded", message, retry: true }))
    })
    let acted = false

    return {
      during: <A>(work: Effect.Effect<A, Refusal>) =>
        Effect.acquireUseRelease(
          enter,
          () => work,
          () => Effect.sync(() => count(-1)),
        ),
      onSharedEffect(): void {
        acted = true
        remember(changedShared, digest, true)
      },
      /** Says of a fault whether the client may retry it. */
      advise: (refusal: Refusal): Refusal =>
        refusal.status > 500 ? new Refusal({ ...refusal, message: refusal.message, retry: !acted }) : refusal,
    }
  }
}
