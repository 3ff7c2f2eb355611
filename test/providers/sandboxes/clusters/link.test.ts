/** A node's program takes calls only from whoever has its key. */
import { once } from "node:events"
import { existsSync } from "node:fs"
import { connect, createServer } from "node:net"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { expect, it, onTestFinished } from "vitest"
import { runCommand } from "../../../../core/environment/command.ts"
import { processSandboxes } from "../../../../providers/sandboxes/process.ts"
import { newKey } from "../../../../providers/sandboxes/ray/link.ts"
import { reachNode } from "../../../../providers/sandboxes/ray/node.ts"
import { openOnNode } from "../../../../providers/sandboxes/ray/sandbox.ts"
import { serveSandboxes } from "../../../../providers/sandboxes/ray/server.ts"
import { folderWith, onPlatform } from "../../../support/machine.ts"

const NODE = { name: "here", address: "127.0.0.1" }

const serving = Effect.flatMap(processSandboxes, (sandboxes) => serveSandboxes(sandboxes, NODE.address, () => []))

/** Passes connections on, and keeps what each caller sent. */
async function tap(port) {
  const sent = []
  const server = createServer((inner) => {
    const [outer, chunks] = [connect(port, NODE.address), []]
    sent.push(chunks)
    inner.on("data", (chunk) => chunks.push(chunk)).on("error", () => {})
    inner.pipe(outer.on("error", () => {})).pipe(inner)
  })
  await once(server.listen(0, NODE.address), "listening")
  onTestFinished(() => void server.close())
  return { port: server.address().port, sent: () => sent.map((chunks) => Buffer.concat(chunks)) }
}

it("refuses another key", () =>
  onPlatform(
    Effect.gen(function* () {
      const { opened } = yield* serving
      const refusal = yield* Effect.flip(reachNode(NODE, { ...opened, key: newKey() }))
      expect(refusal.message).toMatch(/connection closed/)
      expect(yield* Effect.isSuccess(reachNode(NODE, opened))).toBe(true)
    }),
  ))

it("shows a listener no secret, and does nothing for a call that is sent again", () =>
  onPlatform(
    Effect.gen(function* () {
      const [{ opened }, folder] = [yield* serving, folderWith()]
      const { port, sent } = yield* Effect.promise(() => tap(opened.port))
      const sandbox = yield* openOnNode(yield* reachNode(NODE, { ...opened, port }), { folder, hidden: [] }, folder)
      const argv = ["sh", "-c", `echo $KEY; mkdir ${folder}/once || touch ${folder}/twice`]
      expect((yield* runCommand(sandbox, { argv, env: { KEY: "hunter2" } })).stdout).toBe("hunter2\n")
      expect(Buffer.concat(sent()).includes("hunter2")).toBe(false)

      const replay = (bytes) =>
        once(
          connect(opened.port, NODE.address, function () {
            this.write(bytes)
          }).resume(),
          "close",
        ).catch(() => {})
      yield* Effect.promise(() => Promise.all(sent().map(replay)))
      expect(existsSync(join(folder, "twice"))).toBe(false)
      yield* sandbox.check
    }),
  ))

it("is told once of the paths to hide, and hides them from each sandbox", () =>
  onPlatform(
    Effect.gen(function* () {
      const [real, asked, folder] = [yield* processSandboxes, [], folderWith()]
      const open = (request) => asked.push(request.hidden) && real.open(request)
      const { opened } = yield* serveSandboxes({ ...real, open }, NODE.address, () => [])
      const { port, sent } = yield* Effect.promise(() => tap(opened.port))
      const node = yield* reachNode(NODE, { ...opened, port })
      const many = Array.from({ length: 5000 }, (_, row) => `/answers/of/row/${row}`)

      for (const hidden of [many, ["/another"], many, many]) yield* openOnNode(node, { folder, hidden }, folder)
      expect(Buffer.concat(sent()).length).toBeLessThan(1.2 * JSON.stringify(many).length)
      expect(asked.map((hidden) => hidden.filter((path) => !path.startsWith(opened.copies)))).toEqual([
        many,
        ["/another"],
        many,
        many,
      ])
    }),
  ))
