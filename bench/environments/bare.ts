/** The baseline: a provider's own command line starts the server, and the least possible client calls one tool. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { createInterface } from "node:readline"

export const CALL = { name: "list_allowed_directories", arguments: {} }

/** The words that go before the server's, given the image. Each has no network, where it can say so. */
export const BARE: Readonly<Record<string, (image: string) => Array<string>>> = {
  process: () => [],
  bubblewrap: () => "bwrap --unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev".split(" "),
  docker: (image) => [..."docker run -i --rm --network none".split(" "), image],
  apptainer: (image) => [
    ..."apptainer exec --userns --containall --writable-tmpfs --net --network none".split(" "),
    image,
  ],
}

/** Milliseconds to the tool's reply. */
export async function timeBare([program = "", ...args]: ReadonlyArray<string>): Promise<number> {
  const began = performance.now()
  const server = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] })
  const closed = once(server, "close")
  const replies = createInterface({ input: server.stdout })[Symbol.asyncIterator]()
  const send = (message: object) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
  const clientInfo = { name: "bare", version: "1" }
  send({ id: 1, method: "initialize", params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo } })
  await replies.next()
  send({ method: "notifications/initialized" })
  send({ id: 2, method: "tools/call", params: CALL })
  const { value } = await replies.next()
  const took = performance.now() - began
  if (!String(value).includes("Allowed directories")) throw new Error(`${program} gave ${value}`)
  server.stdin.end()
  await closed
  return took
}
