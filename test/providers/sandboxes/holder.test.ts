import { spawnSync } from "node:child_process"
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { kill } from "../../../providers/host/spawn.ts"
import { startHolder } from "../../../providers/sandboxes/holder.ts"
import { needs, onPlatform } from "../../support/machine.ts"

it("says that a sandbox is lost as soon as no command can enter it, before the news of its end", async (test) => {
  needs(test, "bubblewrap")
  const checks = Effect.gen(function* () {
    const { pid, check } = yield* startHolder(["unshare", "--map-root-user", "--mount"])
    const enters = () => spawnSync("nsenter", ["-t", pid, "-U", "-m", "--preserve-credentials", "true"]).status === 0
    const before = [enters(), Effect.runSync(Effect.isSuccess(check))]
    kill(Number(pid))
    while (enters());
    return [...before, Effect.runSync(Effect.isSuccess(check))]
  })
  expect(await onPlatform(checks)).toEqual([true, true, false])
})
