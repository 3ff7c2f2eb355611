/** What holds for every format, on its family's real template. */
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import { chooseFormat } from "../../../../core/episode/formats/index.ts"
import { MEDIA_ID, mediaMark } from "../../../../core/episode/media.ts"
import { solutionEngine } from "../../../../core/episode/solution.ts"
import { observations, playFile } from "../../../support/scripted.ts"
import { familyOf, onBytes, textOnBytes } from "./models.ts"

const ALL = ["thought", "content", "calls"]

/** The last is what a turn can hold beside one call. */
const CASES = [
  ["hermes", "qwen3", ALL],
  ["hermes", "qwen3_thinking_2507", ALL],
  ["hermes", "phi4_mini", ALL],
  ["qwen-xml", "qwen3_6", ALL],
  ["qwen-xml", "qwen3_coder", ALL],
  ["harmony", "gptoss", ["thought", "content"]],
  ["llama3", "llama3_1", []],
  ["gemma4", "gemma4_v10", ALL],
  ["react-json", "qwen3_6", ["thought"]],
  ["react-json", "gptoss", ["thought"]],
  ["react-json", "gemma4_v5", ["thought"]],
]

const SYNTAX = ['"', "\\", "\n", " ", "{", "}", "[", ",", ":", "`", "null", "True", "12", "é🌦", " to=functions.f", "$&"]
const TAGS = ["<tool_call>", "</tool_call>", "<function=f>", "</function>", "</parameter>"]

const textsOf = (pieces) =>
  fc
    .array(
      fc.oneof({ arbitrary: fc.constantFrom(...pieces), weight: 3 }, fc.string({ unit: "grapheme", maxLength: 3 })),
      { maxLength: 5 },
    )
    .map((parts) => parts.join(""))

const TYPES = { text: "string", count: "integer", share: "number", flag: "boolean", list: "array", map: "object" }
const properties = Object.fromEntries(Object.entries(TYPES).map(([key, type]) => [key, { type }]))
const TOOLS = ["f", "files__read-é.2"].map((name) => ({
  name,
  description: "d",
  parameters: { type: "object", properties },
}))

describe.for(CASES)("%s on %s", ([name, template, says]) => {
  const { format } = chooseFormat(onBytes(template), name)
  const { tokens } = familyOf(template)
  // A template may put the rest of a token around a text, or change its case.
  const halves = tokens.flatMap((token) => [
    token.slice(1),
    token.slice(0, -1),
    token.slice(1, -1),
    token.toUpperCase(),
  ])
  const hostile = textsOf([...tokens, ...tokens, ...halves, ...SYNTAX])

  // XML has no escapes, so a value cannot hold the tag that closes it and then more of its syntax.
  const text = textsOf([...tokens, ...SYNTAX, ...TAGS]).filter(
    (each) => name !== "qwen-xml" || !/<\/parameter>\s*<\/function>/.test(each),
  )
  const json = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 2 }, text, fc.integer(), fc.boolean(), fc.constant(null), tie("list"), tie("map")),
    list: fc.array(tie("value"), { maxLength: 2 }),
    map: fc.dictionary(text, tie("value"), { maxKeys: 2, noNullPrototype: true }),
  }))
  const share = fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0)
  const args = fc.record(
    { text, count: fc.integer(), share, flag: fc.boolean(), list: json.list, map: json.map },
    { requiredKeys: [], noNullPrototype: true },
  )
  const call = fc.record({
    name: fc.constantFrom(...TOOLS.map((tool) => tool.name)),
    arguments: args.map((each) => JSON.stringify(each)),
  })
  const prose = textsOf([...tokens, ...SYNTAX]).map((each) => `Say ${each}.`)
  const maybe = (what) => (says.includes(what) ? fc.oneof(fc.constant(""), prose) : fc.constant(""))
  const calling = fc.record({
    content: maybe("content"),
    reasoning: maybe("thought"),
    calls: fc.array(call, { minLength: 1, maxLength: says.includes("calls") ? 3 : 1 }),
  })
  const answering = fc.record({ content: prose, reasoning: maybe("thought"), calls: fc.constant([]) })

  const decoded = (calls) => calls.map((each) => ({ name: each.name, arguments: JSON.parse(each.arguments) }))
  const made = (ids) => format.parse(Int32Array.from(ids), TOOLS).calls.filter((each) => each.name !== "")
  const controls = (ids) => [...ids].filter((id) => id >= 256)

  it("reads what it writes", async () => {
    const property = fc.property(fc.oneof(calling, calling, answering), (turn) => {
      const ids = format.write(turn, TOOLS)
      expect(ids.findIndex((id) => format.stopIds.includes(id))).toBe(ids.length - 1)
      const { content, reasoning = "", calls } = format.parse(ids, TOOLS)
      expect({ content, reasoning, calls: decoded(calls) }).toEqual({ ...turn, calls: decoded(turn.calls) })
    })
    await fc.assert(property, { seed: 1, numRuns: 200 })
  })

  it("makes only whole calls of a turn that is cut anywhere, whether or not it then stops", async () => {
    const property = fc.property(calling, fc.constantFrom(...format.stopIds), fc.nat(7), (turn, stop, offset) => {
      const ids = format.write(turn, TOOLS)
      // Every eighth place, and each of the last, where a call is all but whole.
      for (let end = offset; end < ids.length - 1; end += end < ids.length - 20 ? 8 : 1) {
        for (const calls of [made(ids.slice(0, end)), made([...ids.slice(0, end), stop])].filter(
          ({ length }) => length > 0,
        )) {
          expect(calls.length).toBeLessThan(turn.calls.length)
          expect(decoded(calls)).toEqual(decoded(turn.calls.slice(0, calls.length)))
        }
      }
    })
    await fc.assert(property, { seed: 2, numRuns: 15 })
  })

  it("survives a broken turn, and answers it with the usual tokens", async () => {
    const id = fc.oneof(fc.nat(255), fc.integer({ min: 256, max: 255 + tokens.length }))
    const edit = fc.tuple(fc.nat(), fc.nat(6), fc.array(id, { maxLength: 2 }))
    const property = fc.property(calling, fc.array(edit, { minLength: 1, maxLength: 3 }), (turn, edits) => {
      const whole = [...format.write(turn, TOOLS)]
      const stop = whole.pop()
      const broken = edits.reduce((ids, [at, cut, added]) => ids.toSpliced(at % (ids.length + 1), cut, ...added), whole)
      const { calls } = format.parse(Int32Array.of(...broken, stop), TOOLS)
      if (calls.length === 0) return
      const answer = (calls) =>
        controls(
          format.observation(
            calls.map(() => "no"),
            stop,
            calls,
          ),
        )
      expect(answer(calls)).toEqual(answer(calls.map(() => turn.calls[0])))
    })
    await fc.assert(property, { seed: 3, numRuns: 150 })
  })

  it("keeps the digits of an integer that a float would round", () => {
    const calls = [{ name: "f", arguments: '{"count":9007199254740993}' }]
    expect(made(format.write({ content: "", calls }, TOOLS))).toEqual(calls)
  })

  it("lets no row, schema, result or name of a call become a delimiter", async () => {
    function episode(row, key, word, result, called) {
      const schema = { type: word, description: `d${word}`, enum: [word], [key]: word }
      const tool = {
        name: word,
        description: `d${word}`,
        parameters: { type: "object", properties: { [key]: schema }, required: [key] },
      }
      const messages = ["system", "user", "assistant", "user"].map((role) => ({ role, content: `a${row}` }))
      const calls = [{ name: called, arguments: JSON.stringify({ [key]: row }) }]
      return [format.prompt(messages, [tool]), format.observation([result], format.stopIds[0], calls)]
    }
    const harmless = episode("a", "b", "c", "d", "e").map(controls)
    const check = (...texts) => {
      const played = episode(...texts)
      expect(played.map(controls)).toEqual(harmless)
      // Nor does the name by which a token goes inside.
      expect(played.map((ids) => textOnBytes(template, ids)).join("")).not.toMatch(/[0-9a-f]{32}/i)
    }
    const each = [...tokens, ...halves].map((piece) => Array(5).fill(piece))
    await fc.assert(fc.property(hostile, hostile, hostile, hostile, hostile, check), {
      seed: 4,
      numRuns: 150,
      examples: each,
    })
  })

  it("passes an image's mark through a prompt and a result", () => {
    const marked = `"é"${mediaMark()}\n${mediaMark()}`
    const prompt = format.prompt([{ role: "user", content: marked }], TOOLS)
    for (const ids of [prompt, format.observation([marked], format.stopIds[0], [{ name: "f", arguments: "{}" }])]) {
      expect(ids.filter((id) => id === MEDIA_ID)).toHaveLength(2)
    }
  })

  it("plays a solution, after a malformed call that gets this format's advice", async () => {
    const tools = [
      {
        name: "add",
        description: "Adds",
        inputSchema: { type: "object", properties },
        run: ({ text, count }) => `${text + count}`,
      },
    ]
    const solution = [{ tool: "add", arguments: { text: "1", count: 2 } }, { answer: "done" }]
    const whole = format.write({ content: "", calls: [{ name: "add", arguments: '{"count":2}' }] })
    const first = [{ ids: Int32Array.of(...whole.slice(0, -4), whole.at(-1)), logprobs: null, version: null }]
    const solver = solutionEngine({ format, contextLength: 1e6 }, solution, tools)
    const engine = {
      ...solver,
      generate: (request) => (first.length > 0 ? Effect.succeed(first.pop()) : solver.generate(request)),
    }
    const { episode } = await Effect.runPromise(
      playFile({ tools, evaluators: [{ type: "answer", equals: "done" }] }, engine),
    )
    expect(observations(episode)).toEqual([`Error: Malformed call. ${format.advice}`, "12"])
    expect(episode).toMatchObject({ reward: 1, stop: "answered" })
  })
})
