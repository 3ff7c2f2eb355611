import { it } from "vitest"
import { passesAsNobody } from "../support/other-user.ts"

it("the suite, confinement and limits hold for a user who is not root", (test) =>
  passesAsNobody(test, [
    "sandboxes/suite.test",
    "sandboxes/confinement.test",
    "sandboxes/limits.test",
    "tools/python/",
  ]))
