/** A sandbox on a node, as the core sees it. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Result from "effect/Result"
import type { Process, Sandbox, SandboxRequest, Workplace } from "../../../core/environment/sandbox.ts"
import type { Fault } from "../../../core/errors.ts"
import { KILLED, splitOutputs } from "../containers/outputs.ts"
import { listTree, tarOfTree } from "../containers/trees.ts"
import { writeOnHost } from "../files.ts"
import { portsOf } from "../ports.ts"
import { scopedFolder } from "../site.ts"
import { FRAME } from "./calls.ts"
import type { Link } from "./link.ts"
import { type ReachedNode, withoutRefusal } from "./node.ts"

const processOn = Effect.fnUntraced(function* (link: Link, onEnd: (trouble?: Fault) => void) {
  const { stdout, stderr, reading } = yield* splitOutputs(
    Effect.fnUntraced(function* (deliver) {
      while (true) {
        const frame = yield* Effect.result(link.receive)
        if (Result.isFailure(frame)) {
          onEnd(frame.failure)
          return KILLED
        }
        const { kind, bytes } = frame.success
        if (kind === FRAME.json) {
          onEnd()
          return Number(bytes.toString())
        }
        yield* deliver(kind === FRAME.errors ? "stderr" : "stdout", bytes)
      }
    }),
  )
  return {
    write: (bytes) => link.send(FRAME.bytes, bytes),
    endInput: link.send(FRAME.end),
    stdout,
    stderr,
    exit: Fiber.join(reading),
  } satisfies Process
})

/** `scratch` is a folder of this machine's that is removed however Tiltyard ends. */
export const openOnNode = Effect.fnUntraced(function* (node: ReachedNode, request: SandboxRequest, scratch: string) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  /** A command whose connection broke seems to have been killed, which must not be put down to the agent. */
  let trouble: Fault | undefined

  function workplaceOn(on: number): Workplace {
    const exec: Workplace["exec"] = Effect.fnUntraced(function* (given) {
      let isOver = false
      const command = yield* node.copier(given, request)
      const { link } = yield* withoutRefusal(node.hold("exec", { on, command }, () => isOver))
      return yield* processOn(link, (fault) => {
        isOver = true
        trouble ??= fault
      })
    })
    const writeFiles: Workplace["writeFiles"] = Effect.fnUntraced(
      function* (source, { clear = false } = {}) {
        if (typeof source !== "string") {
          const encoded = Object.entries(source).map(([path, data]) => [path, Buffer.from(data).toString("base64")])
          return void (yield* node.call("writeFiles", { on, clear, files: Object.fromEntries(encoded) }))
        }
        const staged = yield* scopedFolder(scratch)
        yield* writeOnHost(source, staged, request.folder)
        yield* node.call("writeFiles", { on, clear }, tarOfTree(yield* listTree(staged)))
      },
      Effect.scoped,
      onHost,
    )
    const check = Effect.andThen(withoutRefusal(node.call("check", { on })), () => trouble ?? Effect.void)
    return { exec, writeFiles, check }
  }

  const { id: on, value: opened } = yield* withoutRefusal(node.hold("open", { request: yield* node.shorten(request) }))
  const live = workplaceOn(on)
  const noted = (fault: Fault) => {
    trouble ??= fault
    return undefined
  }
  return {
    ...live,
    ...opened,
    connect: portsOf(live.exec, false).connect,
    claimPort: (port) => Effect.map(withoutRefusal(node.hold("claimPort", { on, port })), ({ value }) => value),
    passedLimit: Effect.match(withoutRefusal(node.call("passedLimit", { on })), {
      onSuccess: (limit) => limit ?? undefined,
      onFailure: noted,
    }),
    twin: Effect.map(node.hold("twin", { on }), ({ id }) => workplaceOn(id)),
    stalledMillis: node.stalledMillis,
  } satisfies Sandbox
})
