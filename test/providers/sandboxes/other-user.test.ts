import { it } from "vitest"
import { passesAsNobody } from "../../support/other-user.ts"

/** Those that turn on who owns a file or a process. test/long has all of the suite. */
const OF_OWNERS = /stateless task's|copies a folder|evaluator's files|starts a service|leaves no process/

it("every provider handles files and processes for a user who is not root", { timeout: 1_200_000 }, (test) =>
  passesAsNobody(test, ["sandboxes/suite.test"], OF_OWNERS),
)
