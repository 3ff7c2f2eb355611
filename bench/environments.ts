/** What environments cost, on the providers that are named, or on all that work here. */
import { execFileSync } from "node:child_process"
import { cpSync, mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, relative } from "node:path"
import * as Effect from "effect/Effect"
import { Sandboxes } from "../core/environment/sandbox.ts"
import { withoutRunner } from "../providers/sandboxes/package-runners.ts"
import { platform } from "../runtimes/platform.ts"
import { openSandboxes } from "../runtimes/sandboxes.ts"
import { canStartDocker, startDocker } from "../test/support/daemon.ts"
import { makeNodeImage } from "../test/support/image.ts"
import { BARE } from "./environments/bare.ts"
import { measureLeases } from "./environments/leases.ts"
import { type Cells, keep, report, table } from "./report.ts"

const DOCKER_IMAGE = "tiltyard-bench"
const TITLES = [
  "Provider",
  "Bare",
  "Cold",
  "Cold ÷ bare",
  "Cold's target",
  "Warm",
  "Cold ÷ warm",
  "Fresh leases/s",
  "Reset leases/s",
  "Alive",
]

/** The same Node and the same install of the server, on the host and in the image. */
const setUp = Effect.gen(function* () {
  const [link = ""] = yield* withoutRunner(["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31"], ".")
  const [script, install] = [realpathSync(link), realpathSync(join(link, "../../.."))]
  const root = yield* Effect.acquireRelease(
    Effect.sync(() => mkdtempSync(join(tmpdir(), "yard-bench-"))),
    (folder) => Effect.sync(() => rmSync(folder, { recursive: true })),
  )
  cpSync(install, join(makeNodeImage(root, process.execPath), "opt/server"), {
    recursive: true,
    verbatimSymlinks: true,
  })
  return {
    root,
    onHost: [process.execPath, script, "/tmp"],
    inImage: ["node", join("/opt/server", relative(install, script)), "/tmp"],
  }
})

const dockerWith = Effect.fnUntraced(function* (root: string) {
  if (!process.env.DOCKER_HOST && canStartDocker()) {
    const daemon = yield* Effect.acquireRelease(
      Effect.promise(() => startDocker()),
      ({ stop }) => Effect.promise(stop),
    )
    process.env.DOCKER_HOST = daemon.address
  }
  const shell = (line: string) =>
    Effect.try({
      try: () => execFileSync("sh", ["-c", line, root, DOCKER_IMAGE], { stdio: "pipe" }),
      catch: (cause) => new Error(String(cause).trim().split("\n").at(-1)),
    })
  yield* Effect.acquireRelease(shell('tar -C "$0" -c . | docker import - "$1"'), () =>
    Effect.ignore(shell('docker rmi "$1"')),
  )
  return DOCKER_IMAGE
})

function rowOf(kind: string, cost: Effect.Success<ReturnType<typeof measureLeases>>): Cells {
  const { bareMs, coldMs, warmMs, freshPerSecond, resetPerSecond, alive } = cost
  const ms = (time: number) => `${time.toFixed(time < 20 ? 1 : 0)} ms`
  const cold = [ms(bareMs), ms(coldMs), (coldMs / bareMs).toFixed(2), ms(1.2 * bareMs + 20)]
  const warm = [ms(warmMs), Math.round(coldMs / warmMs)]
  return [kind, ...cold, ...warm, freshPerSecond.toFixed(1), resetPerSecond.toFixed(1), alive]
}

/** Docker's is the daemon's, which need not be its client's. */
function versionOf(kind: string): string {
  const words = kind === "docker" ? ["version", "--format", "{{.Server.Version}}"] : ["--version"]
  return `${kind} ${/\d+(\.\d+)+/.exec(String(execFileSync(kind, words)))?.[0]}`
}

const main = Effect.gen(function* () {
  const named = process.argv.slice(2)
  const kinds = Object.keys(BARE)
  const unknown = named.find((kind) => !kinds.includes(kind))
  if (unknown) return yield* Effect.die(`The providers are ${kinds.join(", ")}, not ${unknown}.`)
  const { root, onHost, inImage } = yield* setUp
  const rows: Array<Cells> = []
  const versions: Array<string> = []
  for (const [kind, bare] of Object.entries(BARE).filter(([kind]) => named.length === 0 || named.includes(kind))) {
    const opened = Effect.gen(function* () {
      const image = kind === "docker" ? yield* dockerWith(root) : kind === "apptainer" ? root : undefined
      return { image, sandboxes: yield* openSandboxes({ sandbox: kind, image, imageCache: 2 ** 40 }) }
    })
    yield* Effect.gen(function* () {
      const found = yield* Effect.result(opened)
      if (found._tag === "Failure") return keep("environments", `${kind} does not work here (${found.failure.message})`)
      const { image, sandboxes } = found.success
      if (image) versions.push(versionOf(kind))
      const measuring = measureLeases(bare(image ?? ""), image ? inImage : onHost)
      rows.push(rowOf(kind, yield* Effect.provideService(measuring, Sandboxes, sandboxes)))
    }).pipe(Effect.scoped)
  }
  const notes = versions.length > 0 ? [`With ${versions.join(" and ")}.`] : []
  if (rows.length > 0) report(rows.length === kinds.length, "environments", table(TITLES, rows), ...notes)
})

await Effect.runPromise(main.pipe(Effect.scoped, Effect.provide(platform)))
