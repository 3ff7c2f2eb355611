import { join } from "node:path"
import { describe, expect, it, vi } from "vitest"
import { deriveSeed } from "../../../core/random.ts"
import { statementsIn } from "../../../tasks/rewards/sql/clauses.ts"
import { sameResult } from "../../../tasks/rewards/sql/results.ts"
import { folderWith } from "../../support/machine.ts"
import { playPolicies } from "../../support/recipes.ts"

vi.setConfig({ testTimeout: 120_000 })

const SCRIPT = `CREATE TABLE t (name TEXT, team TEXT, points INTEGER);
INSERT INTO t VALUES ('Ann', 'red', 3), ('Bo', 'red', 2), ('Cy', 'blue', 2), ('Di', 'blue', 1), ('Ed', NULL, 1);`

async function play(options, answers, script = SCRIPT) {
  const database = join(folderWith({ "t.sql": script }), "t.sql")
  const file = { instruction: "Go.", evaluators: [{ type: "sql", database, ...options }] }
  const policies = answers.map((answer) => () => [{ answer }])
  return (await playPolicies(file, policies)).flat()
}

/** `cases` gives each answer's score. */
async function expectScores(options, cases) {
  const answers = Object.keys(cases)
  const episodes = await play(options, answers)
  expect(Object.fromEntries(episodes.map(({ reward }, at) => [answers[at], reward]))).toEqual(cases)
  return episodes.map(({ verdicts }) => verdicts[0].reason)
}

const ENDLESS = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c)"

describe("an answer", () => {
  it("may order its rows and columns freely, and must keep duplicates and which values go together", () =>
    expectScores(
      { equals: ["SELECT team, points FROM t", "SELECT points FROM t"] },
      {
        "SELECT points * 1.0 AS p, team FROM t ORDER BY name DESC;": 1,
        "```sql\nSELECT points FROM t WHERE points > = 0\n```": 1,
        "SELECT DISTINCT points FROM t": 0,
        "SELECT CAST(points AS TEXT) FROM t": 0,
        "SELECT coalesce(team, 'null'), points FROM t": 0,
        "SELECT team, points, name FROM t": 0,
        "VALUES ('red', 1), ('red', 2), ('blue', 2), ('blue', 1), (NULL, 3)": 0,
      },
    ))

  it("has fractions compared to 12 digits, and integers exactly", () =>
    expectScores(
      { equals: "SELECT 0.3, 9007199254740993, 1 << 60, x'01'" },
      {
        "SELECT 0.1 + 0.2, 9007199254740993, (1 << 60) * 1.0, x'01'": 1,
        "SELECT 0.3000001, 9007199254740993, 1 << 60, x'01'": 0,
        "SELECT 0.3, 9007199254740992, 1 << 60, x'01'": 0,
        "SELECT 0.3, 9007199254740993, 1 << 60, x'02'": 0,
      },
    ))

  it("keeps an ordered reference's order, apart from ties on a key that need not be selected", async () => {
    const cases = {
      "SELECT name FROM t ORDER BY points DESC, name LIMIT 3": 1,
      "SELECT name FROM t ORDER BY points DESC, name DESC LIMIT 3": 1,
      "SELECT name FROM t WHERE points > 1 ORDER BY points": 0,
    }
    const equals = "SELECT name FROM t ORDER BY points DESC -- LIMIT 1\nLIMIT 3;"
    expect((await expectScores({ equals }, cases)).at(-1)).toBe("the rows are right, and their order is not")
    await expectScores({ equals, order: "ignore" }, { "SELECT name FROM t WHERE points > 1 ORDER BY points": 1 })
    const skipping = "SELECT name FROM t ORDER BY points DESC LIMIT 9 OFFSET 2"
    await expectScores({ equals: skipping }, { [skipping]: 1, "VALUES ('Ed'), ('Di'), ('Cy')": 0 })
  })

  it("is not ordered by an ORDER BY in a subquery or a string, unless the task says `keep`", async () => {
    const equals = "SELECT name FROM (SELECT * FROM t ORDER BY name) WHERE name != ') ORDER BY' /* ORDER BY */"
    await expectScores({ equals }, { "SELECT name FROM t ORDER BY 1 DESC": 1 })
    await expectScores({ equals, order: "keep" }, { "SELECT name FROM t ORDER BY 1 DESC": 0, "SELECT name FROM t": 1 })
  })

  it("matches an empty result only with a query of as many columns", () =>
    expectScores(
      { equals: "SELECT name, team FROM t WHERE points > 9", extract: { tag: "solution" } },
      {
        "<solution>SELECT team, name FROM t WHERE 0</solution>": 1,
        "SELECT team, name FROM t WHERE 0": 0,
        "<solution></solution>": 0,
        "<solution>-- none\n;</solution>": 0,
        "<solution>PRAGMA foreign_keys=1</solution>": 0,
        "<solution>SELECT 1 WHERE 0</solution>": 0,
      },
    ))

  it("scores 0 for an error, a write, a flood or a hang", async () => {
    const reasons = await expectScores(
      { equals: "SELECT count(*) FROM t", seconds: 4 },
      {
        SELEC: 0,
        "DELETE FROM t RETURNING 5": 0,
        [`${ENDLESS} SELECT 5 FROM c`]: 0,
        [`${ENDLESS} SELECT count(*) FROM c`]: 0,
        "SELECT 5": 1,
      },
    )
    expect(reasons.join("\n")).toMatch(/syntax error\n.*readonly.*\n.*too large.*\n.*(time|within)/)
  })
})

describe("a broken reference", () => {
  it("is a fault, whatever the answer", async () => {
    const equals = ["SELECT 1", "SELECT nope FROM t"]
    for (const answer of ["", "SELECT 1"])
      await expect(play({ equals }, [answer])).rejects.toThrow(/evaluator:\n.*reference query failed: no such column/)
    await expect(play({ equals: "-- later" }, ["-- later"])).rejects.toThrow(/reference query selects nothing/)
    await expect(play({ equals: "SELECT 1" }, ["SELECT 1"], "CREATE")).rejects.toThrow(/evaluator:\n.*cannot be read/)
  })

  it("is refused at load if it is empty, or has no database", async () => {
    await expect(play({ equals: " " }, [""])).rejects.toThrow(/holds an empty query/)
    await expect(play({ equals: "SELECT 1", database: "no.db" }, [""])).rejects.toThrow(/there is no file .*no\.db/)
  })
})

describe("the search for an order of columns", () => {
  const result = (rows) => ({ columns: rows[0].map(() => ""), rows, complete: true })
  const orders = (left) =>
    left.length === 0 ? [[]] : left.flatMap((at) => orders(left.filter((each) => each !== at)).map((r) => [at, ...r]))

  it("agrees with trying every order", () => {
    const spelt = (rows) => rows.map(String).sort().join(";")
    const verdicts = Array.from({ length: 2000 }, (_, trial) => {
      const bit = (...at) => deriveSeed([trial, ...at].join()) % 2
      const [a, b] = [0, 1].map((side) => [0, 1, 2].map((row) => [0, 1, 2, 3].map((at) => bit(side, row, at))))
      const expected = orders([0, 1, 2, 3]).some((order) => spelt(b.map((r) => order.map((at) => r[at]))) === spelt(a))
      expect(sameResult(result(a), result(b))).toBe(expected)
      return expected
    })
    expect(verdicts.filter(Boolean).length).toBeGreaterThan(20)
  })

  it("ends on 60 columns that all hold the same values", () => {
    const width = [...Array(60).keys()]
    const diagonal = width.map((row) => width.map((at) => Number(at === row)))
    expect(sameResult(result(diagonal), result(diagonal.map((row) => row.toReversed())))).toBe(true)
    // Only the last column tells these apart, after any of 60! orders of the others.
    const ending = (last) => result([...diagonal, width.map(() => 0)].map((row, at) => [...row, at === last ? 7 : 8]))
    expect(sameResult(ending(0), ending(60))).toBe(false)
  })
})

it("parts statements only at semicolons outside strings and comments", () => {
  expect(statementsIn("SELECT ';', 'it''s;' -- ;\n; ;SELECT [;]; -- end")).toEqual([
    "SELECT ';', 'it''s;' -- ;",
    "SELECT [;]",
  ])
})
