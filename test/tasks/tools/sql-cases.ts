/** A database, and queries on it with what VerlTool shows for each. */
import { execFileSync } from "node:child_process"
import { join } from "node:path"
import { folderWith } from "../../support/machine.ts"

const TABLES = `create table t(id integer primary key, name text, score real, age);
insert into t values (1, 'Ann', 1.5, 30), (2, 'Bé', 22.125, null), (30, null, null, 7);`

/** A folder with `dbs/a.db`. */
export function folderWithDatabase(files = {}) {
  const folder = folderWith({ "dbs/junk": "This is no database, whatever its folder says.".repeat(9), ...files })
  const make = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
  execFileSync("python3", ["-c", make, join(folder, "dbs/a.db"), TABLES])
  return folder
}

export const step = (sql, text, turns = 0) => ({
  observation: {
    obs: `\n\n<observation>${text}\n<reminder>You have ${turns} turns left to complete the task.</reminder></observation>\n\n`,
    parsed_sql: sql,
  },
  done: false,
  valid: true,
})

export const counting = (most) =>
  `with recursive c(n) as (select 1 union all select n + 1 from c${most ? ` where n < ${most}` : ""})`

const EMPTY = "Empty DataFrame\nColumns: []\nIndex: []"
export const failed = (why) => `Error executing SQL: ${why}`
const fifty = Array.from({ length: 50 }, (_, index) => `${index + 1}.0`.padStart(4)).join("\n")

export const SAME = [
  ["select * from t", " 0   1      2    3\n 1 Ann  1.500 30.0\n 2  Bé 22.125  NaN\n30 NaN    NaN  7.0"],
  [
    "select null, x'00ff', 'a\nb', 9007199254740993, 1e-7, 1e999",
    "   0           1    2                3            4   5\nNone b'\\x00\\xff' a\\nb 9007199254740993 1.000000e-07 inf",
  ],
  ["select 'a' union all select 0.5 union all select null", "   0\n   a\n 0.5\nNone"],
  [
    "select 1, 2, 3, 4, 5, 6, 7, 8, 9, 'j', 'k'",
    " 0   1   2   3   4   5   6   7   8  9  10\n  1   2   3   4   5   6   7   8   9  j  k",
  ],
  ["select cast(x'61ff62' as text)", " 0\nab"],
  ["select id from t where id > = 30 and id ! = 1;", " 0\n30"],
  ["select year( CurDate() )", "   0\n2020"],
  ["see ```sql\nselect 1\n``` or ```SQL \nselect 2\n```", " 0\n 2"],
  ["select * from t where 0", EMPTY],
  ["create temp table u(a)", EMPTY],
  ["select * from u", failed("no such table: u")],
  [
    `${counting(6000)} select nullif(n, 5999) from c`,
    `Truncated to 50 lines since returned response too long:    0\n${fifty}`,
  ],
  ["selec", failed('near "selec": syntax error')],
  ["select 1; select 2", failed("You can only execute one statement at a time.")],
  ["delete from t", failed("attempt to write a readonly database")],
  ["vacuum into 'copy.db'", failed("cannot VACUUM from within a transaction")],
  ["select load_extension('x')", failed("not authorized")],
  [
    "",
    "Your previous action is invalid. Follow the format of outputting thinking process and sql tool, and try again.",
  ],
]

/** With our reply, which VerlTool's is not. */
export const DIFFERENT = [
  ["attach ':memory:' as m", failed("not authorized")],
  ["pragma soft_heap_limit = 0", failed("not authorized")],
  ["select timeout from t", failed("no such column: timeout")],
]
