/** What the stand-ins for outside services have in common. */
import { text } from "node:stream/consumers"
import { listen } from "../http.ts"

/**
 * `answer` gives `[status, body, headers]`. What a test pushes onto `next` is answered first: such a reply, `"hang"`, or
 * `"drop"` to close the connection once the request is read.
 */
export async function standIn(answer) {
  const requests = []
  const next = []
  const { url, stop } = await listen(async (request, response) => {
    const raw = await text(request)
    const seen = {
      method: request.method,
      path: request.url,
      headers: request.headers,
      raw,
      body: raw && JSON.parse(raw),
    }
    requests.push(seen)
    const given = await (next.shift() ?? answer(seen))
    if (given === "hang") return
    if (given === "drop") return request.socket.destroy()
    const [status, body = "", headers = {}] = given
    response.writeHead(status, { "content-type": "application/json", ...headers })
    response.end(typeof body === "string" ? body : JSON.stringify(body))
  })
  return { url, stop, requests, next }
}
