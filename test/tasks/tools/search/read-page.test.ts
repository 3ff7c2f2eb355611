/** Every address here is on loopback, and every server the test's own. */
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import { createServer as createTlsServer } from "node:https"
import { connect } from "node:net"
import { join } from "node:path"
import { brotliCompressSync, constants, gzipSync } from "node:zlib"
import * as fc from "fast-check"
import { expect, it, onTestFinished, vi } from "vitest"
import { readable } from "../../../../tasks/tools/search/html.ts"
import { partOf } from "../../../../tasks/tools/search/page.ts"
import { runtimes, start, summaryOf } from "../../../support/cli.ts"
import { folderWith, root } from "../../../support/machine.ts"
import { sandboxFusion } from "../../../support/services/runners.ts"
import { toolbox } from "../../../support/services/toolbox.ts"

const names = vi.hoisted(() => new Map())
vi.mock("node:dns/promises", () => ({
  lookup: async (host) =>
    names
      .get(host)
      .shift()
      .map((address) => ({ address, family: 4 })),
}))

const ZEROS = Buffer.alloc(2 ** 23, "0")
const BOMBS = {
  gzip: Buffer.concat(Array(256).fill(gzipSync(ZEROS))),
  br: brotliCompressSync(ZEROS, { params: { [constants.BROTLI_PARAM_QUALITY]: 2 } }),
}

async function site(host = "127.0.0.1", tls = undefined) {
  const seen = []
  function answer(request, response) {
    const { pathname, searchParams } = new URL(request.url, "http://site")
    seen.push(request.headers.host + pathname)
    const send = (type, body, more) => response.writeHead(200, { "content-type": type, ...more }).end(body)
    const flood = () => response.write("x".repeat(2 ** 16), (error) => error || setImmediate(flood))
    const routes = {
      "/": () => send("text/html", "<title>Owls</title><p>They <a href=more>hunt</a>."),
      "/go": () => response.writeHead(302, { location: searchParams.get("to") ?? "/go" }).end(),
      "/long": () => send("text/plain", "A line of the text.\n".repeat(20)),
      "/latin": () => send("text/html", Buffer.from("<meta charset='iso-8859-1'>caf\xe9", "latin1")),
      "/pdf": () => send("application/pdf", "%PDF"),
      "/bomb": () => send("text/plain", BOMBS[searchParams.get("as")], { "content-encoding": searchParams.get("as") }),
      "/garbled": () => send("text/plain", "not gzip", { "content-encoding": "gzip" }),
      "/search": () => send("application/json", '{"organic": []}'),
      "/endless": flood,
      "/hang": () => response.write("a start"),
      "/drop": () => request.socket.destroy(),
      "/down": () => response.writeHead(503).end(),
    }
    ;(routes[pathname] ?? (() => response.writeHead(404).end()))()
  }
  const server = tls ? createTlsServer(tls, answer) : createServer(answer)
  await new Promise((resolve) => server.listen(0, host, resolve))
  onTestFinished(() => {
    server.close()
    server.closeAllConnections()
  })
  const { port } = server.address()
  return { server, seen, port, url: `http://${host}:${port}` }
}

async function reader(options) {
  const episode = await (await toolbox({ web: { builtin: "read_page", allow: ["127.0.0.1"], ...options } }))()
  return { ...episode, read: (url, page) => episode.call("read_page", { url, page }) }
}

const unreadable = (why) => ({ text: expect.stringContaining(why), isError: true })

it("reads a page, follows redirects, and fetches a long one once for all its parts", async () => {
  const { url, seen } = await site()
  const { read, act } = await reader({ characters: 300 })
  expect(await read(`${url}/go?to=/`)).toEqual({ text: `Title: Owls\nURL: ${url}/\n\nThey hunt (${url}/more).` })
  expect((await read(`${url}/latin`)).text).toMatch(/\n\ncafé$/)
  seen.length = 0
  expect((await act(`<read> ${url}/long </read>`)).observation).toMatch(
    /^<result>URL: .*text.\n\n\[Page 1 of 2]<\/result>$/s,
  )
  expect((await act(`<read page="2">${url}/long#end</read>`)).observation).toMatch(/^<result>A line.*\[Page 2 of 2]/s)
  expect(await read(`${url}/long`, 3)).toEqual(unreadable("the last is 2"))
  expect(seen).toHaveLength(1)
})

it("tells the agent what is wrong with its page, and keeps none of it", async () => {
  const { url, seen, server } = await site()
  const { read } = await reader()
  for (const [path, why] of Object.entries({
    "/lost": "answered 404",
    "/down": "answered 503",
    "/pdf": "application/pdf, not text",
    "/go": "too many times",
    "/go?to=file:///etc/hostname": "other than an http",
    "/garbled": "incorrect header",
    "/drop": "closed",
  }))
    expect(await read(url + path)).toEqual(unreadable(why))
  await read(`${url}/down`)
  expect(seen.filter((path) => path.endsWith("/down"))).toHaveLength(2)
  for (const bad of ["file:///etc/hostname", "data:,x", "", url.replace("//", "//me:pw@")])
    expect(await read(bad)).toEqual(unreadable("Give an http"))
  names.set("lost.localhost", [])
  expect(await read("lost.localhost")).toEqual(unreadable("was not found"))
  expect(await (await reader({ seconds: 0.2 })).read(`${url}/hang`)).toEqual(unreadable("did not load in 0.2 s"))
  server.close()
  expect(await read(url)).toEqual(unreadable("ECONNREFUSED"))
})

it("connects to an address that it checked, whatever the name resolves to next", async () => {
  const { port, seen } = await site("127.0.0.2")
  const { read } = await reader({ allow: ["127.0.0.2/31"] })
  names.set("shifty.localhost", [["127.0.0.1", "127.0.0.3", "127.0.0.2"], ["127.0.0.1"]])
  expect(await read(`http://shifty.localhost:${port}/go?to=/`)).toEqual(unreadable("private address"))
  expect(seen).toEqual([`shifty.localhost:${port}/go`])
})

it("does not give one tool's private page to another from the cache", async () => {
  const { url } = await site()
  const { call } = await (await toolbox({ a: { builtin: "read_page", allow: true }, b: { builtin: "read_page" } }))()
  expect((await call("a__read_page", { url })).text).toContain("Owls")
  expect(await call("b__read_page", { url })).toEqual(unreadable("private address"))
})

it.for(Object.keys(runtimes))("guards, bounds, verifies and indexes on %s", async (runtime) => {
  const folder = folderWith({ corpus: gzipSync(`${JSON.stringify({ contents: `Owl\n${"hoot ".repeat(9000)}` })}\n`) })
  const [key, cert] = [join(folder, "key"), join(folder, "cert")]
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false -keyout ${key} -out ${cert}`
  execFileSync("openssl", request.split(/\s+/), { stdio: "ignore" })
  const [open, closed, fusion] = [await site(), await site("127.0.0.2"), await sandboxFusion()]
  const secure = await site("127.0.0.1", { key: readFileSync(key), cert: readFileSync(cert) })
  const proxy = await site()
  proxy.server.on("connect", ({ url }, socket) => {
    proxy.seen.push(url)
    const far = connect(secure.port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"))
    for (const [from, to] of [
      [far, socket],
      [socket, far],
    ])
      from.on("error", () => to.destroy()).pipe(to)
  })
  fusion.next.push([200, { status: "Success" }], "drop")

  const read = (url, allow = ["127.0.0.1"]) => ["readPage", { allow, bytes: 1000 }, { url }]
  const run = ["sandboxFusion", { url: fusion.url }, { code: "1" }]
  const mapped = `http://[::ffff:127.0.0.2]:${closed.port}`
  const hosts = ["127.0.0.2", "0x7f000002", "2130706434", "127.2"].map((host) => `http://${host}:${closed.port}`)
  const calls = [
    [read(`https://localhost:${secure.port}`), /They hunt/],
    [read(`https://127.0.0.1:${secure.port}`), /cannot be read.*(cert|name)/is],
    [read(`http://localhost:${open.port}`, false), /private address/],
    ...[...hosts, mapped].map((url) => [read(url), /private address/]),
    ...[closed.url, mapped].map((url) => [read(`${open.url}/go?to=${url}`), /private address/]),
    ...["bomb?as=gzip", "bomb?as=br", "endless"].map((path) => [
      read(`${open.url}/${path}`),
      /\n[0x]{1000}\n\[The rest/,
    ]),
    [["googleSearch", { url: `https://localhost:${secure.port}/search`, apiKey: "key" }, { query: "a" }], /^No search/],
    [run, /^$/],
    [run, /^Fault: .*may have run/],
    [["searchRetrieval", { corpus: join(folder, "corpus") }, { query: "owls" }], /^Doc 1\(Title: Owl\) hoot/],
  ]
  const script = join(root, "test/support/services/on-runtime.ts")
  // Deno would look for a newer version of itself.
  const env = {
    DENO_NO_UPDATE_CHECK: "1",
    NODE_EXTRA_CA_CERTS: cert,
    DENO_CERT: cert,
    https_proxy: proxy.url,
    no_proxy: "",
    NO_PROXY: "",
  }
  const argv = [...runtimes[runtime].slice(0, -1), script, JSON.stringify(calls.map(([call]) => call))]
  expect(await summaryOf(start(argv, { env }).done)).toEqual(calls.map(([, pattern]) => expect.stringMatching(pattern)))
  expect([closed.seen, proxy.seen, fusion.requests.length]).toEqual([[], [`localhost:${secure.port}`], 2])
})

it("turns HTML into text", () => {
  const html = `<!doctype html><head><title> A &amp; B </title><base href="/docs/"><style>p { }</style>
    <script>if (a < b) "</p>"</script></head><nav><nav>Menu</nav>Home</nav><svg><title>Icon</title><path/></svg><svg/>
    <H2>Owls <a href="#top">up</a></H2><!-- no --><p>One\n  <b>t</b>wo&nbsp;&lt;3<br>next <img alt="an owl"><img src=x>
    <ul><li><a href="a?x=1&amp;y=2"><div>First</div></a><li><a href="javascript:go()">Second</a><li></li></ul>
    <table><tr><th>A<th>B<tr><td>1<td>2</table><pre>if x:\n  y</pre><nav>left open<script>cut off`
  expect(readable(html, "https://example.org/page")).toEqual({
    title: "A & B",
    text: "## Owls up\n\nOne two <3\nnext [image: an owl]\n\n- First (https://example.org/docs/a?x=1&y=2)\n- Second\n\nA | B\n1 | 2\n\nif x:\n  y\n\nleft open",
  })
  expect(readable("Banner<main><a href=https://example.org>Story</a></main>Footer").text).toBe("Story")
  expect(readable("<main></main>All").text).toBe("All")
})

it("takes a hostile page in linear time and bounded space", () => {
  for (const flood of ["<div>", "<nav>x", "</b>", "<a ", "<!--", "&", " "]) readable(flood.repeat(2e5))
  expect(readable(`${"<nav>x".repeat(1e5)}${"</nav>".repeat(1e5)}`).text).toBe("")
  const { text } = readable("<a href=?>x</a>".repeat(1e4), `https://example.org/${"a".repeat(1900)}`)
  expect(text.length).toBeLessThan(5e6)
})

it("cuts a text into parts that lose nothing and split no character", async () => {
  const texts = fc.string({ unit: fc.constantFrom("a", "🦉", "🦉", "\n"), maxLength: 400, size: "max" })
  await fc.assert(
    fc.property(texts, (text) => {
      const parts = Array.from({ length: 20 }, (_, index) => partOf(text, index + 1, 101))
        .filter(({ isError }) => !isError)
        .map((part) => part.text.replace(/\n\n\[Page.*/, ""))
      expect(parts.filter((part) => part.length > 101 || !part.isWellFormed())).toEqual([])
      expect(parts.join("").replaceAll("\n", "")).toBe(text.replaceAll("\n", ""))
    }),
    { seed: 1 },
  )
})
