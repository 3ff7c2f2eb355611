import { defineConfig } from "vitest/config"
import { noSkips } from "./test/support/no-skips.ts"

const shared = { globalSetup: "test/support/setup.ts", hookTimeout: 120_000 }

/** One of the two lanes of `npm test`. The other has the rest. */
const MODELS = [
  "test/core/{episode,training}/**/*.test.ts",
  "test/providers/{engines,trainers}/**/*.test.ts",
  "test/runtimes/run/*.test.ts",
  "test/runtimes/{installed,observing,library}.test.ts",
  "test/tasks/gsm8k.test.ts",
]
const lane = process.env.TEST_LANE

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
          name: "quick",
          exclude: ["test/long/**", ...(lane === "sandboxes" ? MODELS : [])],
          include: lane === "models" ? MODELS : ["test/**/*.test.ts"],
          testTimeout: 60_000,
        },
      },
      { test: { ...shared, name: "long", include: ["test/long/*.test.ts"], testTimeout: 4 * 3_600_000 } },
    ],
  },
})
