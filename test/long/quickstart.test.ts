import { it } from "vitest"
import { expectTwoSteps } from "../support/quickstart.ts"

it("after its whole warm start, takes two steps on its own rewards, on the tokens that were sampled", () =>
  expectTwoSteps({ heldOutTasks: 4, groups: 2 }))
