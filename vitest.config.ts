import { defineConfig } from "vitest/config"
import { filesOf } from "./scripts/test-parts.ts"
import { noSkips } from "./test/support/no-skips.ts"

const cluster = process.env.TEST_CLUSTER
// Four lanes share the cores, so what a test waits for may take far more than Vitest's one second.
const shared = { globalSetup: "test/support/setup.ts", hookTimeout: 300_000, expect: { poll: { timeout: 30_000 } } }

export default defineConfig({
  test: {
    // Some tests run a real model, and others count all that is in the Docker daemon.
    fileParallelism: false,
    reporters: ["verbose", ...(process.env.CI ? [noSkips] : [])],
    silent: "passed-only",
    projects: [
      {
        test: {
          ...shared,
          ...filesOf(process.env.TEST_PART, cluster),
          name: "quick",
          testTimeout: 180_000,
        },
      },
      {
        test: {
          ...shared,
          name: "long",
          include: [cluster ? "test/clusters/long/*.test.ts" : "test/long/*.test.ts"],
          testTimeout: 4 * 3_600_000,
        },
      },
    ],
  },
})
