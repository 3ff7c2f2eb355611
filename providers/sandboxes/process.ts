/** A folder and processes of the episode's own, with no confinement. It works wherever there is a POSIX shell. */
import * as Effect from "effect/Effect"
import { hostSandboxes } from "./host-sandboxes.ts"

export const processSandboxes = hostSandboxes({
  kind: "process",
  confines: false,
  toolchain: [],
  build: () =>
    Effect.succeed({
      path: process.env.PATH ?? "/usr/bin:/bin",
      inside: (folders) => folders,
      enter: ({ uid }) => (uid === undefined ? [] : ["unshare", `--map-user=${uid}`, `--map-group=${uid}`, "--"]),
      enterToCopy: () => [],
      check: Effect.void,
    }),
})
