/** The built-in tools, by the names that tasks and `--tool_type` use. A new one is a file and a line here. */
import type { Builtin } from "../../core/tools/builtin.ts"
import { base } from "./base.ts"
import { bashTerminal } from "./bash/bash-terminal.ts"
import { textBrowser } from "./browser/text-browser.ts"
import { finish } from "./finish.ts"
import { ipythonCode } from "./ipython/ipython-code.ts"
import { mcpInterface } from "./mcp-interface/mcp-interface.ts"
import { audioCrop } from "./media/audio-crop.ts"
import { pixelReasoner } from "./media/pixel-reasoner.ts"
import { piston } from "./piston/piston.ts"
import { pythonCode } from "./python/python-code.ts"
import { pythonOj } from "./python/python-oj.ts"
import { sandboxFusion } from "./sandbox-fusion.ts"
import { bingSearch } from "./search/bing.ts"
import { googleSearch } from "./search/google.ts"
import { readPage } from "./search/read-page.ts"
import { searchRetrieval } from "./search/retrieval.ts"
import { sql } from "./sql/sql.ts"

export const builtins: Readonly<Record<string, Builtin>> = {
  python_code: pythonCode,
  python_oj: pythonOj,
  mcp_interface: mcpInterface,
  finish,
  base,

  audio_crop: audioCrop,
  pixel_reasoner: pixelReasoner,
  text_browser: textBrowser,

  bash_terminal: bashTerminal,
  ipython_code: ipythonCode,
  sql,

  search_retrieval: searchRetrieval,
  google_search: googleSearch,
  bing_search: bingSearch,
  read_page: readPage,
  sandbox_fusion: sandboxFusion,
  piston,
}
