/** A Cloudflare worker that plays one episode against the MCP server at `?url=`. */
import * as Effect from "effect/Effect"
import { exportEpisode } from "../../core/index.ts"
import { call, playFile, scripted } from "./scripted.ts"

export default {
  async fetch(request) {
    const url = new URL(request.url).searchParams.get("url")
    const file = { mcpServers: { remote: { url, shared: true } }, evaluators: [{ type: "answer", equals: 42 }] }
    const repeatsTheResult = (turn, text) =>
      turn ? /<tool_response>\n(.*)/.exec(text)[1] : call("add", { a: 40, b: 2 })
    const { episode } = await Effect.runPromise(playFile(file, scripted(repeatsTheResult)))
    return Response.json(exportEpisode(episode))
  },
}
