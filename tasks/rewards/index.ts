/** The kinds of evaluator beside the core's own. */
import { chain } from "./chain/chain.ts"
import { database } from "./database.ts"
import { judge } from "./judge/judge.ts"
import { match } from "./match.ts"
import { math } from "./math/math.ts"
import { sql } from "./sql/sql.ts"
import { suite } from "./suite/suite.ts"
import { tests } from "./tests/tests.ts"
import { tool } from "./tool.ts"
import { managers } from "./verltool/index.ts"

export const evaluatorKinds = [judge, match, chain, sql, database, tool, suite, math, tests, ...managers] as const
