import { it } from "vitest"
import { passesAsNobody } from "../../support/other-user.ts"

it("every provider passes the suite for a user who is not root", { timeout: 1_200_000 }, (test) =>
  passesAsNobody(test, "sandboxes/suite.test"),
)
