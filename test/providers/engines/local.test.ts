/** The local engine's process, on a real model. */
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { idsToStop } from "../../../core/episode/actions/stops.ts"
import { Settings } from "../../../core/run/settings.ts"
import { localEngine } from "../../../providers/engines/local.ts"
import { startSamplers } from "../../../providers/engines/local-worker.ts"
import { descendantsOf, folderWith, onPlatform } from "../../support/machine.ts"

const open = (settings = {}) => Effect.flatMap(startSamplers(Settings.parse(settings)), localEngine)

it(
  "samples by its seed, outlasts a bad or a cancelled request, and fails at once when it dies",
  { timeout: 600_000 },
  () =>
    onPlatform(
      Effect.gen(function* () {
        const { format, generate } = yield* open()
        const prompt = format.prompt([{ role: "user", content: "Tell me a story." }], [])
        const ask = (more) =>
          generate({ prompt, stopIds: [], temperature: 1, topP: 1, maxTokens: 12, seed: 1, ...more })

        const alone = yield* ask({})
        const [again, other] = yield* Effect.all([ask({}), ask({ seed: 2 })], { concurrency: 2 })
        expect(again.ids).toEqual(alone.ids)
        expect(other.ids).not.toEqual(alone.ids)

        // From inside one token to inside another.
        const { decode } = format.plain({})
        const stop = decode(alone.ids.subarray(0, 9)).slice(decode(alone.ids.subarray(0, 5)).length - 1, -1)
        const length = idsToStop(alone.ids, [stop], decode)
        expect(length).toBeLessThan(10)
        expect((yield* ask({ stops: { strings: [stop] } })).ids).toEqual(alone.ids.slice(0, length))

        expect((yield* Effect.flip(ask({ prompt: Int32Array.of(1e6) }))).message).toMatch(
          /outside the model's vocabulary/,
        )
        yield* Effect.ignore(Effect.timeout(ask({ maxTokens: 5000 }), 200))

        const [worker] = descendantsOf(process.pid).filter(({ command }) => command.includes("tiltyard.local"))
        const kill = Effect.delay(
          Effect.sync(() => process.kill(worker.pid, "SIGKILL")),
          200,
        )
        const [fault] = yield* Effect.all([Effect.flip(ask({ maxTokens: 5000 })), kill], { concurrency: 2 })
        expect(fault).toMatchObject({ by: "engine", message: expect.stringMatching(/code 137.*want of memory/) })
      }),
    ),
)

it("names a folder that holds no model as bad input", { timeout: 120_000 }, async () => {
  const model = folderWith({ "config.json": '{"model_type": "unheard-of"}' })
  const error = await onPlatform(Effect.flip(open({ model })))
  expect(error).toMatchObject({ _tag: "BadInput", message: expect.stringMatching(/cannot be loaded.*unheard-of/s) })
})
