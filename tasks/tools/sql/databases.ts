/** Which file a query is for. */
import { statSync } from "node:fs"
import { join, resolve } from "node:path"
import type { Problem } from "../../../core/problems.ts"
import { staysInside } from "../../../core/task/fields.ts"
import type { Extra } from "../../../core/tools/actions.ts"
import { attempt } from "../../../providers/sandboxes/host-paths.ts"

/** Where VerlTool looks for a `db_id`. */
export const defaultDatabases = (): string => process.env.SQL_CACHE_DIR || "data/nl2sql/cache"

/** The option `database`, or else the one that a row's extra fields name. */
export function databaseNamed(
  { database, databases }: { readonly database?: string | undefined; readonly databases: string },
  { db_path, db_id }: Extra,
): string | undefined {
  const byId = typeof db_id === "string" && staysInside(db_id) ? join(databases, db_id) : undefined
  return database || (typeof db_path === "string" && db_path) || byId
}

export const isFile = (path: string): boolean => attempt(() => statSync(path).isFile()) ?? false

export const missingDatabase = (database: string | undefined, folder: string): Array<Problem> =>
  database === undefined || isFile(resolve(folder, database))
    ? []
    : [{ path: ["database"], message: `there is no file ${resolve(folder, database)}.` }]
