/** The vllm and sglang engines, and publishing to them, against fakes. The last test holds all that was said to the real packages' models. */
import { spawn } from "node:child_process"
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { afterAll, describe, expect, it, vi } from "vitest"
import { Progress } from "../../../core/progress.ts"
import { Settings } from "../../../core/run/settings.ts"
import { connectAll, engineOn } from "../../../providers/engines/server-engine.ts"
import { NOTHING_YET } from "../../../providers/engines/token-server.ts"
import { sampleTurn } from "../../../providers/engines/turn.ts"
import { makePublisher } from "../../../providers/trainers/publishing/publisher.ts"
import { reloadingSglang } from "../../../providers/trainers/publishing/sglang.ts"
import { reloadingVllm } from "../../../providers/trainers/publishing/vllm.ts"
import { chooseTrainable, openEngine } from "../../../runtimes/engines.ts"
import { DOING, doer } from "../../support/actions.ts"
import { traffic } from "../../support/engines/fake-server.ts"
import { ADMIN_KEY, fakeSglang } from "../../support/engines/sglang.ts"
import { fakeVllm } from "../../support/engines/vllm.ts"
import { folderWith, onPlatform, root } from "../../support/machine.ts"
import { pythonWith } from "../../support/overlay.ts"
import { quickToStart } from "../../support/python.ts"
import { byteTokenizer, call, END, playFile, sampling, scripted } from "../../support/scripted.ts"

vi.stubEnv("SGLANG_ADMIN_API_KEY", ADMIN_KEY)

// Started now, since vLLM takes as long to install and import as all the tests before the last take to run.
const checker = pythonWith("engines").then((python) => {
  const child = spawn(python, [join(root, "test/support/engines/contracts.py")], { env: quickToStart() })
  return { child, output: Promise.all([text(child.stdout), text(child.stderr)]) }
})
afterAll(async () => void (await checker).child.kill(), 900_000)

const KINDS = {
  vllm: { fake: fakeVllm, reloading: reloadingVllm, route: "/v1/completions" },
  sglang: { fake: fakeSglang, reloading: reloadingSglang, route: "/generate" },
}

const said = (words) => [...new TextEncoder().encode(words), END]
const until = (check) => Effect.promise(() => vi.waitFor(check, { timeout: 30_000, interval: 5 }))
const modelFolder = () =>
  folderWith({
    "tokenizer.json": JSON.stringify(byteTokenizer.tokenizer),
    "tokenizer_config.json": JSON.stringify(byteTokenizer.config),
    weights: "0",
  })

/** Weights are one number, which every log-probability shows. */
const logprobAt = (weights) => -(1 + weights) / 64

/** Says `script`, and waits at each `undefined` in it until that is replaced. Greedy, it says "A" for ever. */
const saying = (script) => ({
  load: async (folder) => Number(readFileSync(join(folder, "weights"), "utf8")),
  decode: (ids) => new TextDecoder().decode(Uint8Array.from(ids)),
  next(_, weights, { temperature }) {
    if (temperature > 0 && script[0] === undefined) return undefined
    return {
      id: temperature > 0 ? script.shift() : 65,
      raw: logprobAt(weights),
      tempered: logprobAt(weights) / (temperature || 1),
    }
  },
})

const turn = (more = {}) => ({ ...sampling, prompt: Int32Array.of(1, 2), stopIds: [END], seed: 0, ...more })

describe.for(Object.keys(KINDS))("%s", (engine) => {
  const { fake, route, reloading } = KINDS[engine]
  const serve = (script, options = {}) => fake({ policy: saying(script), model: modelFolder(), ...options })
  const open = (...servers) => openEngine(Settings.parse({ engine, engineUrl: servers.map(({ url }) => url) }))
  const play = (server, file = {}) =>
    onPlatform(Effect.flatMap(open(server), (opened) => playFile(file, opened, { source: doer() })))
  const generate = (server, more) => Effect.flatMap(open(server), (opened) => opened.generate(turn(more)))
  const promptOf = ({ body }) => body.prompt ?? body.input_ids

  it.for(["", "/v1", "/v1/"])("sends and keeps token ids, at an address that ends in %j", async (suffix) => {
    const server = await serve([...said(call("look")), ...said("done")])
    const tools = [{ name: "look", description: "", run: () => "seen" }]
    const { episode } = await play({ url: server.url + suffix }, { tools })

    const [{ promptIds, responseIds, mask, logprobs, versions }] = episode.sequences
    const [first, second] = server.sent(route).map(promptOf)
    expect(first).toEqual([...promptIds])
    expect([...second, ...said("done")]).toEqual([...promptIds, ...responseIds])
    expect([...logprobs]).toEqual([...mask].map((sampled) => (sampled ? logprobAt(0) : Number.NaN)))
    expect(new Set(versions)).toEqual(new Set([-1]))
  })

  const acted = ({ sequences: [{ responseIds }] }) =>
    new TextDecoder().decode(Uint8Array.from(responseIds.slice(0, -1)))

  it("has the server stop on a string, of however many", async () => {
    const server = await serve(said("<do>1</do>done"))
    const { episode } = await play(server, { ...DOING, actions: { stops: ["</do>", ..."VWXYZ"] } })
    expect(acted(episode)).toBe("<do>1</do>[1]done")
    expect(server.sent(route)).toHaveLength(2)
  })

  it("sends no stop string to a server with no tokenizer, and stops all the same", async () => {
    const intercept = ({ route }) => (route.endsWith("detokenize") ? [404, ""] : undefined)
    const server = await serve([...said("<do>1</do>made up"), ...said("done")], { intercept })
    expect(acted((await play(server, DOING)).episode)).toBe("<do>1</do>[1]done")
    expect(JSON.stringify(server.sent(route))).not.toContain("</do>")
  })

  it("finds a stop string that a pause splits", async () => {
    const script = said("<do>1</").slice(0, -1)
    const server = await serve(script)
    const played = play(server, DOING)
    await vi.waitFor(() => expect(script).toEqual([]), 30_000)
    server.pause()
    await vi.waitFor(() => expect(server.sent(route).length).toBeGreaterThan(1), 30_000)
    script.push(...said("do>made up"), ...said("done"))
    server.resume()
    expect(acted((await played).episode)).toBe("<do>1</do>[1]done")
  })

  it("aborts an interrupted request at the server", async () => {
    const server = await serve([])
    await onPlatform(
      Effect.raceFirst(
        generate(server),
        until(() => expect(server.jobs.size).toBe(1)),
      ),
    )
    await vi.waitFor(() => expect(server.jobs.size).toBe(0), 30_000)
  })

  async function acrossPause(options) {
    const script = [97, 98]
    const server = await serve(script, { label: "3", ...options })
    const sampled = onPlatform(generate(server, { maxTokens: 10 }))
    await vi.waitFor(() => expect(script).toEqual([]), 30_000)
    server.pause()
    // The second meets the pause, which vLLM answers with 503 and SGLang by holding it.
    await vi.waitFor(() => expect(server.sent(route).length).toBeGreaterThan(engine === "vllm" ? 5 : 1), 30_000)
    Object.assign(server, { label: "4", weights: 1 })
    script.push(99, END)
    server.resume()
    return { server, generation: await sampled }
  }

  it("goes on with a turn that another trainer's pause aborts, and gives each token its version", async () => {
    const { server, generation } = await acrossPause()
    expect(generation).toEqual({
      ids: Int32Array.of(97, 98, 99, END),
      logprobs: Float32Array.from([0, 0, 1, 1], logprobAt),
      version: 3,
      versions: Int32Array.of(3, 3, 4, 4),
    })
    const { body } = server.sent(route).at(-1)
    expect(promptOf({ body })).toEqual([1, 2, 97, 98])
    expect(body.max_tokens ?? body.sampling_params.max_new_tokens).toBe(8)
    expect(body.seed ?? body.sampling_params.sampling_seed).not.toBe(0)
  })

  if (engine === "sglang") {
    it("samples again the tokens whose log-probabilities an abort lost", async () => {
      const { generation } = await acrossPause({ abortsLoseLogprobs: true })
      expect(generation).toMatchObject({ ids: Int32Array.of(99, END), versions: Int32Array.of(4, 4) })
    })
  }

  it("goes on past an end token that only the server knows, so that the policy cannot make a fault of it", async () => {
    const { episode } = await play(await serve(said("a\0b"), { ownStops: [0] }))
    expect(episode).toMatchObject({ stop: "answered", reward: 1, retried: [] })
    expect([...episode.sequences[0].responseIds]).toEqual(said("a\0b"))
  })

  it("refuses a server with another tokenizer, or where it cannot say, faults on its end token", async () => {
    const other = await serve([], { policy: { ...saying([]), decode: () => "other words" } })
    await expect(onPlatform(open(other))).rejects.toThrow(/reads token ids otherwise/)
    const intercept = ({ route }) => (route.endsWith("detokenize") ? [404, ""] : undefined)
    const silent = await serve([0], { ownStops: [0], intercept })
    await expect(onPlatform(generate(silent))).rejects.toThrow(/stopped on token 0.*Is that its model\?/)
  })

  it("scores an episode whose context is full", async () => {
    const server = await serve([])
    server.intercept = (seen) => void (seen.route.endsWith(route) && Object.assign(server, { contextLength: 10 }))
    expect((await play(server)).episode).toMatchObject({ stop: "token_limit", reward: 1 })
    expect(server.sent(route)).toHaveLength(1)
  })

  it("asks a busy server again and keeps the environment, but a refusal is a fault", async () => {
    const replies = [
      [503, {}],
      [429, {}],
    ]
    const server = await serve(said("done"))
    server.intercept = (seen) => (seen.route.endsWith(route) ? replies.shift() : undefined)
    expect((await play(server)).episode).toMatchObject({ reward: 1, retried: [] })
    server.intercept = (seen) => (seen.route.endsWith(route) ? [401, {}] : undefined)
    expect((await play(server)).episode).toMatchObject({ reward: null, fault: { by: "engine" } })
  })

  it("records log-probabilities only if they are those that were sampled from, and never one that is missing", async () => {
    const logprobs = async (more, options) => (await onPlatform(generate(await serve([END], options), more))).logprobs
    const tempered = Float32Array.of(logprobAt(0) / 0.5)
    expect(await logprobs({ temperature: 0.5 })).toEqual(engine === "vllm" ? null : tempered)
    expect(await logprobs({ temperature: 0.5 }, { logprobsMode: "processed_logprobs" })).toEqual(tempered)
    expect(await logprobs({ topP: 0.5 })).toBe(null)
    const policy = { ...saying([]), next: () => ({ id: END, raw: -9999, tempered: null }) }
    expect(await logprobs({}, { policy })).toEqual(Float32Array.of(Number.NaN))
  })

  it("sends images with their placeholders, and faults if the server expands them otherwise", async () => {
    const urls = ["data:image/png;base64,AAAA", "data:image/png;base64,BBBB"]
    const media = urls.map((url, at) => ({ url, start: 1 + 4 * at, length: 3, placeholderIds: [255] }))
    const stops = { strings: ["</do>"], within: () => false }
    const request = { prompt: Int32Array.of(1, 255, 255, 255, 2, 255, 255, 255, 3), media, stops }
    const server = await serve([END, END, END], { imageTokens: 3 })
    expect((await onPlatform(generate(server, request))).logprobs).toEqual(Float32Array.of(logprobAt(0)))
    const { body } = server.sent("generate")[0]
    expect(body.token_ids ?? body.input_ids).toEqual([1, 255, 2, 255, 3])
    expect(body.image_data ?? body.content_parts.map(({ url }) => url)).toEqual(urls)

    server.imageTokens = 4
    await expect(onPlatform(generate(server, request))).rejects.toThrow(/another prompt.*11 tokens for 9.*resize/)
    server.expand = () => [1, 255, 255, 2, 255, 255, 255, 255, 3]
    await expect(onPlatform(generate(server, request))).rejects.toThrow(/another prompt/)
    if (engine === "vllm") {
      await expect(onPlatform(generate(await serve([], { devMode: false }), request))).rejects.toThrow(/scale-out/)
    }
  })

  it("adds up its replicas' loads, keeps to the shortest context, and refuses two models", async () => {
    const model = modelFolder()
    const [long, short] = [await serve([], { model }), await serve([], { model, contextLength: 500 })]
    const loadOf = ({ load, contextLength }) => Effect.map(load, (each) => ({ ...each, contextLength }))
    const contextLength = engine === "vllm" ? 500 : 495
    expect(await onPlatform(Effect.flatMap(open(long, short), loadOf))).toEqual({
      running: 14,
      waiting: 4,
      contextLength,
    })
    await expect(onPlatform(open(long, await serve([])))).rejects.toThrow(/Replicas serve one model/)
  })

  /** Runs `work` with an engine on `servers`, and a trainer whose weights are the number last published. */
  function publishing(servers, loraRank, work) {
    const [run, notices] = [folderWith(), []]
    let weights = 0
    const request = (method, { folder, response }) =>
      Effect.sync(() => {
        if (method === "score") return { logprobs: response.map(() => logprobAt(weights)) }
        mkdirSync(folder)
        writeFileSync(join(folder, "weights"), `${weights}`)
      })
    return Effect.gen(function* () {
      const settings = Settings.parse({ engine, engineUrl: servers.map(({ url }) => url), loraRank })
      const { format } = scripted([])
      const publisher = yield* makePublisher(yield* connectAll(reloading, settings), { request }, format, loraRank > 0)
      const publish = (version, to = version) =>
        Effect.suspend(() => {
          weights = to
          return publisher.publish(version, run)
        })
      yield* publish(0)
      yield* work({ ...(yield* engineOn(publisher.servers, format)), publish, run, notices })
      return run
    }).pipe(
      Effect.provideService(Progress, ({ message }) => notices.push(message)),
      onPlatform,
    )
  }

  describe.for([
    ["LoRA", 16],
    ["full weights", 0],
  ])("publishing %s", ([, rank]) => {
    const midTurn = async (options) => {
      const script = [97, 98]
      const server = await serve(script, options)
      let generation = null
      await publishing([server], rank, ({ generate, publish }) =>
        Effect.gen(function* () {
          const sampling = yield* Effect.forkChild(generate(turn()))
          yield* until(() => expect(script).toEqual([]))
          yield* publish(1)
          script.push(99, END)
          generation = yield* Fiber.join(sampling)
        }),
      )
      expect(generation.logprobs).toEqual(Float32Array.from(generation.versions, logprobAt))
      return [...generation.versions]
    }

    it("keeps a turn's tokens across it", async () => expect(await midTurn()).toEqual([0, 0, 1, 1]))

    it("samples again a turn that the server's pause misses", async () =>
      expect(await midTurn({ ignoresPause: true })).toEqual([1, 1]))

    it("keeps only the newest, on disk and at the server, and none after the run", async () => {
      const server = await serve([])
      const theirs = { folder: "/theirs", weights: 0 }
      const run = await publishing([server], rank, ({ publish, run }) =>
        Effect.gen(function* () {
          server.adapters.set("tiltyard-9-theirs", theirs)
          if (rank) server.adapters.set("tiltyard-9-killed", { ...theirs, folder: join(run, "published/killed") })
          for (const version of [1, 2]) yield* publish(version)
          const kept = readdirSync(join(run, "published"))
          expect(kept).toEqual([expect.stringMatching(/^tiltyard-2-/)])
          expect([...server.adapters.keys()]).toEqual(["tiltyard-9-theirs", ...(rank ? kept : [])])
        }),
      )
      expect([readdirSync(run), [...server.adapters.keys()]]).toEqual([[], ["tiltyard-9-theirs"]])
    })

    it.for([
      ["ignores them", { ignoresWeights: true }, /did not take version 1.*samples just as it did before/],
      ["cannot read them", { policy: undefined }, /did not take version 1.*ENOENT/],
    ])("stops the run if the server %s, and leaves it running", async ([, change, message]) => {
      const server = await serve([])
      const failing = publishing([server], rank, ({ publish }) => {
        if ("policy" in change) server.policy.load = async () => readFileSync("/not/there")
        else Object.assign(server, change)
        return publish(1)
      })
      await expect(failing).rejects.toMatchObject({ _tag: "RunFailed", message: expect.stringMatching(message) })
      expect(server.paused).toBeUndefined()
    })

    it("stops the run if the server has another model", async () => {
      const server = await serve([], { policy: { ...saying([]), load: async () => 20 } })
      await expect(publishing([server], rank, () => Effect.void)).rejects.toThrow(/0.31 a token from the trainer's/)
    })

    it("takes no tokens from a server that has restarted, until it has the weights again", async () => {
      const server = await serve([END, END, END])
      await publishing([server], rank, ({ generate, publish }) =>
        Effect.gen(function* () {
          yield* publish(1)
          Object.assign(server, { label: "default", weights: 0, adapters: new Map() })
          expect(yield* Effect.flip(generate(turn()))).toMatchObject({ by: "engine" })
          yield* publish(2)
          expect(yield* generate(turn())).toMatchObject({ version: 2 })
        }),
      )
    })
  })

  it("goes on without a replica that is down, but not without all", async () => {
    const [first, second] = [await serve([]), await serve([END])]
    await publishing([first, second], 0, ({ generate, publish, notices }) =>
      Effect.gen(function* () {
        first.stop()
        yield* publish(1)
        expect(notices).toEqual([expect.stringMatching(/cannot be reached.*gets no requests/)])
        expect(yield* generate(turn())).toMatchObject({ version: 1 })
        second.stop()
        expect(yield* Effect.flip(publish(2))).toMatchObject({ _tag: "RunFailed" })
      }),
    )
  })

  const unfit = {
    vllm: [
      [{ devMode: false }, { loraRank: 0 }, /started with: VLLM_SERVER_DEV_MODE=1$/],
      [{ loraRank: 0, loraUpdates: false }, {}, /with: VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 --enable-lora$/],
      [{}, { loraRank: 24 }, /with: --max-lora-rank 32$/],
      [{}, { sampling: { temperature: 0.7 } }, /with: --logprobs-mode processed_logprobs$/],
    ],
    sglang: [
      [{ adminKey: null }, {}, /with: --admin-api-key/],
      [{ adminKey: "another" }, {}, /SGLANG_ADMIN_API_KEY/],
      [{ loraRank: 0 }, {}, /with: --enable-lora --lora-target-modules all --max-lora-rank 16$/],
      [{ dpSize: 2 }, {}, /--dp-size 1/],
    ],
  }
  it.for([
    ...unfit[engine],
    [{ label: "tiltyard-7-a" }, {}, /Restart it/],
    [{}, { model: undefined }, /needs --model/],
  ])("will not train on a server started with %j, given %j", async ([options, given, message]) => {
    const { url } = await serve([], options)
    // No trainer could load this model, so the refusal comes before that.
    const settings = Settings.parse({ engine, engineUrl: url, model: "./none", ...given })
    const error = await onPlatform(Effect.flip(Effect.flatMap(chooseTrainable(settings), (start) => start(settings))))
    expect(error).toMatchObject({ _tag: "BadInput", message: expect.stringMatching(message) })
  })
})

it("names the version that a vLLM without token ids needs", async () => {
  const intercept = ({ route }) => (route.endsWith("completions") ? { choices: [{ text: "a" }] } : undefined)
  const { url } = await fakeVllm({ policy: saying([]), model: modelFolder(), devMode: false, intercept })
  const opened = openEngine(Settings.parse({ engine: "vllm", engineUrl: url }))
  await expect(onPlatform(Effect.flatMap(opened, ({ generate }) => generate(turn())))).rejects.toThrow(
    /from version 0.10.2/,
  )
})

it("gives up on a server that stays paused", async () => {
  const server = { api: { name: "it" }, sample: () => Effect.succeed(NOTHING_YET) }
  const fault = await Effect.gen(function* () {
    const waiting = yield* Effect.forkChild(Effect.flip(sampleTurn(server, turn(), true)))
    yield* TestClock.adjust("16 minutes")
    return yield* Fiber.join(waiting)
  }).pipe(Effect.provide(TestClock.layer()), Effect.runPromise)
  expect(fault.message).toMatch(/has been paused/)
})

it("does not wait for ever for a host that falls silent while it is given weights", async () => {
  const paused = Promise.withResolvers()
  const pause = Effect.andThen(Effect.sync(paused.resolve), Effect.never)
  const silent = {
    server: { api: { name: "it", ping: Effect.never } },
    pause,
    resume: Effect.never,
    load: () => Effect.void,
  }
  const run = folderWith()
  const error = await Effect.gen(function* () {
    const { publish } = yield* makePublisher([silent], { request: () => Effect.void }, scripted([]).format, false)
    const waiting = yield* Effect.forkChild(Effect.flip(publish(1, run)))
    yield* Effect.promise(() => paused.promise)
    yield* TestClock.adjust("2 minutes")
    return yield* Fiber.join(waiting)
  }).pipe(Effect.scoped, Effect.provide(TestClock.layer()), Effect.runPromise)
  expect(error.message).toMatch(/did not take version 1.*stopped answering/)
})

it("said nothing above that the vllm and sglang packages do not know", { timeout: 900_000 }, async () => {
  const sample = (kind, route) =>
    structuredClone(traffic.find((each) => each.kind === kind && each.route === route && each.reply))
  const spoilt = [
    ["vllm", "POST /v1/completions", ({ body }) => Object.assign(body, { stop_tokens_ids: [] })],
    ["vllm", "POST /v1/completions", ({ body }) => Object.assign(body, { top_p: 2 })],
    ["vllm", "POST /v1/completions", ({ body }) => Object.assign(body, { stop: [..."abcde"] })],
    ["vllm", "POST /v1/completions", ({ reply }) => Object.assign(reply.choices[0], { tokens_ids: [] })],
    ["vllm", "POST /inference/v1/generate", ({ body }) => Object.assign(body.sampling_params, { max_token: 1 })],
    ["vllm", "POST /collective_rpc", ({ body }) => Object.assign(body.kwargs, { weight_path: "" })],
    ["vllm", "POST /pause", ({ query }) => Object.assign(query, { clear_caches: "true" })],
    ["vllm", "POST /resume", (each) => Object.assign(each, { route: "POST /unpause" })],
    ["sglang", "POST /generate", ({ body }) => Object.assign(body, { return_logprobs: true })],
    ["sglang", "POST /generate", ({ body }) => Object.assign(body.sampling_params, { seed: 1 })],
    ["sglang", "POST /generate", ({ reply }) => Object.assign(reply.meta_info, { output_logprobs: [] })],
    ["sglang", "POST /update_weights_from_disk", ({ body }) => Object.assign(body, { version: "1" })],
  ].map(([kind, route, spoil]) => {
    const exchange = sample(kind, route)
    spoil(exchange)
    return exchange
  })
  const { child, output } = await checker
  child.stdin.on("error", () => {}).end(JSON.stringify([...spoilt, ...traffic]))
  const [stdout, stderr] = await output
  expect(stdout, stderr).toContain('{"complaints"')
  const { complaints, unused } = JSON.parse(stdout.trim().split("\n").at(-1))
  expect([...new Set(complaints.slice(spoilt.length))]).toEqual([null])
  expect(complaints.slice(0, spoilt.length)).toEqual(spoilt.map(() => expect.any(String)))
  expect(unused).toEqual([])
})
