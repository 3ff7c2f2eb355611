/** The built-in tools, by the names that tasks and `--tool_type` use. A new one is a file and a line here. */
import type { Builtin } from "../../core/tools/builtin.ts"

export const builtins: Readonly<Record<string, Builtin>> = {}
