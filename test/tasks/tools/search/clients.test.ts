import * as Effect from "effect/Effect"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { bingCases, googleCases, play, retrievalCases } from "../../../support/services/cases.ts"
import { brightData, jina, KEY, retriever, serper } from "../../../support/services/search.ts"
import { toolbox } from "../../../support/services/toolbox.ts"

const episodes = (builtin, { url }, options) =>
  toolbox({ tool: { builtin, url, ...(builtin !== "search_retrieval" && { apiKey: KEY }), ...options } })
const open = async (...given) => (await episodes(...given))()
const fault = (pattern) => ({ _tag: "Fault", message: expect.stringMatching(pattern) })

describe.for([
  ["search_retrieval", retriever, retrievalCases, "No passage matches."],
  ["google_search", serper, googleCases, "No search results found."],
  ["bing_search", brightData, bingCases, "No search results found."],
])("%s", ([name, start, cases, empty]) => {
  it("answers actions as VerlTool does", async () => {
    expect(await play(cases, (await open(name, await start())).act)).toEqual(cases)
  })

  it("gives an empty result as a result, and asks once for all episodes", async () => {
    const service = await start()
    const episode = await episodes(name, service)
    const search = async () => (await episode()).call(name, { query: "nothing \ud83d" })
    const results = [...(await Promise.all([search(), search(), search()])), await search()]
    expect(results).toEqual(Array(4).fill({ text: empty }))
    expect(service.requests).toHaveLength(1)
  })

  it("makes a fault of each failure, and keeps none", async () => {
    const service = await start()
    const { act } = await open(name, service, { retrySeconds: 0 })
    for (const [failure, pattern] of [
      [[500, "oops"], /at http:\/\/127.0.0.1:\d+\/\w+ answered 500: oops/],
      [[429, "slow down"], /answered 429/],
      [[302, "", { location: "/elsewhere" }], /answered 302/],
      [[200, "<html>"], /unexpected reply: <html>/],
      [[200, {}], /unexpected reply/],
      [[200, { error: "busy" }], /unexpected reply/],
      ["drop", /cannot be reached/],
    ]) {
      service.next.push(failure)
      await expect(act("<search>owls</search>")).rejects.toMatchObject(fault(pattern))
    }
    expect((await act("<search>owls</search>")).observation).toMatch(/owls/i)
  })
})

it("tries a failing, hanging or throttling service again, off the clock", async () => {
  const service = await retriever()
  const { call } = await open("search_retrieval", service, { seconds: 0.3 })
  for (const failure of [[503], "hang", [429, "", { "retry-after": "0.3" }]]) {
    service.next.push(failure)
    expect((await call("search_retrieval", { query: String(failure) }, 0.2)).text).toContain("Owls")
  }
  service.next.push([429, "later", { "retry-after": "3600" }])
  const patient = await open("search_retrieval", service)
  await expect(patient.call("search_retrieval", { query: "x" })).rejects.toMatchObject(fault(/429: later$/))
})

it("shares one limit among episodes", async () => {
  const service = await retriever()
  const episode = await episodes("search_retrieval", service, { concurrency: 1 })
  const [first, second] = [await episode(), await episode()]
  const held = Promise.withResolvers()
  service.next.push(held.promise)
  const calls = [first.act("<search>a</search>"), second.act("<search>b</search>")]
  await expect.poll(() => service.requests.length).toBe(1)
  await new Promise((resolve) => setTimeout(resolve, 100))
  expect(service.requests).toHaveLength(1)
  held.resolve([200, { result: [[]] }])
  await Promise.all(calls)
})

it("does not ask again about an account, and never quotes its secrets", async () => {
  const service = await serper()
  const url = `${service.url.replace("//", "//me:p%40ss+word@")}?token=in-the-query`
  const { act } = await open("google_search", { url })
  service.next.push([400, { message: "Not enough credits", statusCode: 400 }])
  await expect(act("search: a")).rejects.toMatchObject(fault(/400: .*Not enough credits/))
  expect(service.requests).toMatchObject([{ headers: { authorization: `Basic ${btoa("me:p@ss+word")}` } }])
  service.next.push([403, `${KEY} p@ss+word token=in-the-query`])
  await expect(act("search: a")).rejects.toMatchObject({
    message: `Serper at ${service.url} answered 403: [secret] [secret] [secret]`,
  })
})

it("finds the failures that Bright Data tells of with a 200", async () => {
  const service = await brightData()
  const { act } = await open("bing_search", service)
  service.next.push([200, "", { "x-brd-error-code": "sr_rate_limit", "x-brd-error": "Too fast" }], [200, ""])
  expect((await act("search: a")).observation).toContain("About a.")
  service.next.push([200, "", { "x-brd-err-code": "client_10100", "x-brd-err-msg": "Usage limit" }])
  await expect(act("search: b")).rejects.toMatchObject(fault(/Bright Data at .* failed: client_10100: Usage limit$/))
  await expect((await open("bing_search", service, { zone: "z" })).act("search: a")).rejects.toMatchObject(
    fault(/zone/),
  )
})

it("sends the language, the country and the number wanted", async () => {
  const service = await serper()
  const { act } = await open("google_search", service, { language: "de", country: "at", results: 1 })
  expect((await act("search: Eule")).observation).not.toContain("Page 2")
  await act("search: 猫头鹰")
  expect(service.requests.map(({ body }) => body)).toEqual([
    { q: "Eule", hl: "de", gl: "at", num: 1 },
    { q: "猫头鹰", hl: "zh-cn", gl: "cn", num: 1 },
  ])
})

it("reads VerlTool's variables, and names what is missing or wrong before any work", async () => {
  onTestFinished(() => void vi.unstubAllEnvs())
  const service = await retriever()
  for (const [name, value] of Object.entries({ RETRIEVER_URL: service.url, RETRIEVER_TOPK: "1", SERPER_API_KEY: "" }))
    vi.stubEnv(name, value)
  await (await open("search_retrieval", {})).act(`<search>${"x".repeat(3000)}</search>`)
  expect(service.requests[0].body).toEqual({ queries: ["x".repeat(2000)], topk: 1, return_scores: true })

  await expect(toolbox({ web: { builtin: "google_search" } })).rejects.toThrow(/apiKey: is missing.*SERPER_API_KEY/)
  vi.stubEnv("SERPER_API_KEY", "two\nlines")
  await expect(toolbox({ web: { builtin: "google_search" } })).rejects.toThrow(/apiKey: must be a key[^\n]*line.$/)
  vi.stubEnv("RETRIEVER_URL", "localhost:8000")
  await expect(open("search_retrieval", {})).rejects.toThrow(/RETRIEVER_URL is no http/)
})

it("sends JINA_API_KEY to the Reader", async () => {
  onTestFinished(() => void vi.unstubAllEnvs())
  vi.stubEnv("JINA_API_KEY", KEY)
  const service = await jina()
  await (await open("read_page", service, { reader: "jina", apiKey: undefined })).act("<read>owls.test</read>")
  expect(service.requests[0].headers.authorization).toBe(`Bearer ${KEY}`)
})

it("tells a page's failures from those of Jina's Reader", async () => {
  const service = await jina()
  const options = { reader: "jina", retrySeconds: 0 }
  const { call } = await open("read_page", service, options)
  const read = (url) => call("read_page", { url })
  expect(await read("owls.test/#/a")).toEqual({
    text: "Title: Owls\nURL: https://owls.test/#/a\n\nOwls hunt at night.",
  })
  expect((await read("empty.test")).text).toContain("The page has no text.")
  for (const host of ["unknown", "slow", "barred", "loop", "gone"])
    expect(await read(`${host}.test`)).toMatchObject({ text: expect.stringContaining("cannot be read"), isError: true })
  await expect(read("crash.test")).rejects.toMatchObject(fault(/Browser crashed/))
  service.next.push([429, { status: 42903, message: "Per IP rate limit exceeded" }])
  await expect(read("other.test")).rejects.toMatchObject(fault(/answered 429/))
  for (const apiKey of ["wrong-key", "spent-key"]) {
    const refused = await open("read_page", service, { ...options, apiKey })
    await expect(refused.act("<read>owls.test</read>")).rejects.toMatchObject(fault(/answered 40[12]/))
  }
  service.requests.length = 0
  expect((await read(service.url)).text).toContain("private address")
  expect(service.requests).toEqual([])
})

it("reads floods of unclosed markers in linear time", async () => {
  const names = ["search_retrieval", "google_search", "bing_search", "read_page", "sandbox_fusion", "piston"]
  const keyed = (builtin) => [builtin, { builtin, ...(builtin.endsWith("_search") && { apiKey: KEY }) }]
  const { lease } = await (await toolbox(Object.fromEntries(names.map(keyed))))()
  for (const flood of ["<search>", "<python>", "<a>", "<read>", "<read page=", " ", "<"])
    for (const { syntax } of lease.actors)
      expect(Effect.runSync(syntax.accepts(`\`\`\`${flood.repeat(2e5)}`))).toBe(false)
})
