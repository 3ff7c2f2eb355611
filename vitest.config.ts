import { defineConfig } from "vitest/config"
import { noSkips } from "./test/support/no-skips.ts"

const shared = { globalSetup: "test/support/setup.ts", hookTimeout: 120_000 }

export default defineConfig({
  test: {
    // Some tests run a real model, which wants every core.
    fileParallelism: false,
    reporters: ["verbose", ...(process.env.CI ? [noSkips] : [])],
    silent: "passed-only",
    projects: [
      {
        test: {
          ...shared,
          name: "quick",
          exclude: ["test/long/**"],
          include: ["test/**/*.test.ts"],
          testTimeout: 60_000,
        },
      },
      { test: { ...shared, name: "long", include: ["test/long/*.test.ts"], testTimeout: 4 * 3_600_000 } },
    ],
  },
})
