/** The quick tests can fail: each guard is broken in a copy of the project, and they must notice. */
import { execFileSync, spawnSync } from "node:child_process"
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { folderWith, root } from "../support/machine.ts"

const [TRAINING, ROLLOUT] = ["test/core/training/properties", "test/core/rollout/rollout"]

/** What the guard keeps, its file, its text, what breaks it, and the tests that must then fail. */
const guards = [
  ["a stage's limit", "rollout/gate", "count < this.#limit", "count <= this.#limit", TRAINING],
  [
    "a place is given back",
    "rollout/gate",
    "this.#remove(ticket)\n    this.#admit()",
    "this.#remove(ticket)",
    "test/core/rollout/gate",
  ],
  [
    "the budget counts spares",
    "environment/pool",
    "if (taken + spares.length > room) yield*",
    "if (false) yield*",
    ROLLOUT,
  ],
  [
    "environments are released",
    "environment/pool",
    "spares.push(entry)) : destroy(entry)",
    "spares.push(entry)) : Effect.void",
    TRAINING,
  ],
  [
    "an episode leaves once",
    "rollout/attempts",
    "retried.push(fault)",
    "retried.push(fault); Effect.runFork(means.record(episodeOf(so, CANCELLED)))",
    TRAINING,
  ],
  ["an episode waits for its weights", "rollout/attempts", "if (!notBefore)", "if (true)", TRAINING],
  ["the bound on staleness", "training/staleness", "step - 1 - bound", "step - 2 - bound", TRAINING],
  [
    "stale tokens stop the run",
    "training/update",
    "staleness > stalenessBound(settings)",
    "false",
    "test/core/training/train",
  ],
  [
    "no holder waits for one with none",
    "training/train",
    "const asked = yield* seconds",
    "const asked = yield* seconds; yield* begin(step + 1 + bound)",
    TRAINING,
    ["    yield* begin(step + 1 + bound)\n", ""],
  ],
  ["a measurement has one version", "training/train", "yield* finishMeasuring(step - 1)", "", TRAINING],
  ["weights are published after a resume", "training/train", "yield* publish(first)", "yield* publish(0)", TRAINING],
  ["the position in the data is restored", "training/train", ".drop(position)", "", TRAINING],
  ["logs go back to the checkpoint", "run/past", "if (episode.step > step) return false", "", TRAINING],
  [
    "seeds ignore timing",
    "training/groups",
    '"refill", step, place, refill',
    '"refill", rollout.read().tokens',
    TRAINING,
  ],
]

function copyOfProject() {
  const copy = folderWith()
  const tracked = execFileSync("git", ["ls-tree", "--name-only", "HEAD"], { cwd: root, encoding: "utf8" })
  for (const path of tracked.trim().split("\n")) cpSync(join(root, path), join(copy, path), { recursive: true })
  symlinkSync(join(root, "node_modules"), join(copy, "node_modules"))
  return copy
}

function runTests(cwd, tests) {
  const words = ["run", "--project", "quick", "--bail", "1", ...tests.map((each) => `${each}.test.ts`)]
  // With an image named, the copy starts no Docker daemon of its own.
  const env = { ...process.env, TEST_IMAGE: process.env.TEST_IMAGE ?? "none", NO_COLOR: "1" }
  return spawnSync(join(root, "node_modules/.bin/vitest"), words, { cwd, env, encoding: "utf8" })
}

it("the tests pass in a copy with nothing broken", () => {
  const { status, stderr } = runTests(copyOfProject(), [...new Set(guards.map(([, , , , tests]) => tests))])
  expect(status, stderr).toBe(0)
})

it.for(guards)("%s", ([, name, text, broken, tests, also = ["", ""]]) => {
  const copy = copyOfProject()
  const file = join(copy, "core", `${name}.ts`)
  const source = readFileSync(file, "utf8")
  expect([text, also[0]].filter((part) => !source.includes(part))).toEqual([])
  writeFileSync(file, source.replace(...also).replace(text, broken))

  const { stdout, stderr } = runTests(copy, [tests])
  expect(stdout).toMatch(/Tests +1 failed/)
  expect(stdout + stderr).not.toMatch(/ReferenceError|SyntaxError/)
})
