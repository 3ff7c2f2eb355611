/** A small site, and a walk through it with what VerlTool shows. */
import { text } from "node:stream/consumers"
import { listen } from "../../support/http.ts"

export const page = (title, body) => `<!doctype html><meta charset="utf-8"><title>${title}</title>${body}`

/** A route is a page, or a function that gives one or answers for itself. */
export async function site(routes) {
  const requests = []
  const server = await listen(async (request, response) => {
    requests.push(request.url)
    const { pathname, searchParams } = new URL(request.url, "http://site")
    const route = routes[pathname] ?? page("Missing", "Nothing is here.")
    const given = { request, response, query: searchParams, body: await text(request) }
    const html = typeof route === "function" ? route(given) : route
    if (typeof html === "string") response.writeHead(200, { "content-type": "text/html" }).end(html)
  })
  return { ...server, requests }
}

export const library = {
  "/": page(
    "Library",
    `<h1>Welcome</h1><nav><a href="/long">Long read</a></nav>
     <p>Open <b>every</b> day</p><p>It's free</p><p>42</p>
     <form action="/find"><input name="q" aria-label="Search" value="old"></form>
     <button onclick="this.textContent = 'Pressed'" onmouseover="document.title = 'Hovered'">Press me</button>`,
  ),
  "/find": ({ query }) => page("Results", `<p>Found ${query.get("q")}</p>`),
  "/long": page("Long", `<p style="height: 800px">At the top</p><p style="height: 800px">Further down</p>`),
}

export const think = (command) => `<think>Next.</think>\n\`\`\`${command}\`\`\``

/** Puts the id of the line that holds NAME in place of `[@NAME]`. */
export const aimed = (command, shown) =>
  command.replace(/\[@([^\]]+)\]/, (_, name) => /\[\d+\]/.exec(shown.split("\n").find((line) => line.includes(name))))

/** Ids differ from one run of Chromium to the next. */
const withoutIds = (shown) => shown.replace(/\[\d+\](?= [A-Za-z]+ ['"]| \[|\n)/g, "[#]")

/** Gives a function that takes one command, and gives the step with no ids. */
export function walker(act) {
  let shown = ""
  return async (command) => {
    const step = await act(command && think(aimed(command, shown)))
    shown = step.observation
    return { ...step, observation: withoutIds(shown) }
  }
}
