/** `sql` in VerlTool's text. */
import { blocksIn, FENCE } from "../blocks.ts"

/** What is in the last `<sql>`, if that is closed. */
export function sqlIn(action: string): string | undefined {
  const start = action.lastIndexOf("<sql>")
  const end = start < 0 ? -1 : action.indexOf("</sql>", start)
  return end < 0 ? undefined : action.slice(start + "<sql>".length, end).trim()
}

/** Out of any fence or `<solution>` around it, and with its parted operators joined. */
export const mended = (sql: string): string =>
  (blocksIn(sql, /```sql[ \t]*[\r\n]/i, FENCE).at(-1) ?? blocksIn(sql, /<solution>/i, "</solution>").at(-1) ?? sql)
    .trim()
    .replace(/([<>!]) =/g, "$1=")

/** Spider's queries have this from MySQL, and its answers are from that year. */
export const inSpidersYear = (sql: string): string => sql.replace(/YEAR\s*\(\s*CURDATE\s*\(\s*\)\s*\)/gi, "2020")

export const NO_QUERY =
  "Your previous action is invalid. Follow the format of outputting thinking process and sql tool, and try again."

export const wrap = (text: string, turnsLeft: unknown): string =>
  `\n\n<observation>${text}\n<reminder>You have ${turnsLeft ?? 0} turns left to complete the task.</reminder></observation>\n\n`
