import * as Effect from "effect/Effect"

/** By its file's name, since Bun answers the bare name with a stand-in that takes no socket of ours. */
export const loadUndici = Effect.promise(async () => (await import("undici/index.js")).default)
