/** What the fakes of vLLM and SGLang share: sampling a token at a time, a pause, adapters, and a record of all traffic. */
import { json } from "node:stream/consumers"
import { setImmediate } from "node:timers/promises"
import { listen } from "../http.ts"

/** Every exchange of this test file, for `contracts.py`. */
export const traffic = []

/**
 * `policy.load(folder, base)` gives weights, and `policy.next(ids, weights, sampling)` a token with its `raw` and
 * `tempered` log-probabilities. `routes` gives handlers, by "METHOD /path", that answer a body or `[status, body]`.
 */
export async function fakeServer(kind, routes, options) {
  const { policy, model } = options
  const server = {
    label: "default",
    weights: await policy.load(model),
    adapters: new Map(),
    jobs: new Set(),
    requests: [],
    paused: undefined,
    ...options,

    pause() {
      server.paused ??= Promise.withResolvers()
      if (!server.ignoresPause) for (const job of server.jobs) job.aborted = true
    },
    resume() {
      server.paused?.resolve()
      server.paused = undefined
    },
    async reload(folder) {
      const weights = await policy.load(folder)
      if (!server.ignoresWeights) server.weights = weights
    },
    async addAdapter(name, folder) {
      const weights = await policy.load(folder, model)
      server.adapters.set(name, { folder, weights: server.ignoresWeights ? server.weights : weights })
    },
    cards: (id, root) => [
      { id, object: "model", root, max_model_len: server.contextLength ?? 5000 },
      ...[...server.adapters].map(([name, { folder }]) => ({ id: name, object: "model", root: folder, parent: id })),
    ],
    /** Each image's placeholder is 255, and stands for as many tokens as `imageTokens` says. */
    expand: (ids) => ids.flatMap((id) => (id === 255 ? Array(server.imageTokens).fill(255) : id)),

    async sample(job, prompt, adapter, sampling) {
      const tokens = []
      const stops = [...sampling.stops, ...(server.ownStops ?? [])]
      const spells = (stop) => policy.decode(tokens.map(({ id }) => id)).includes(stop)
      const hasStopped = () => stops.includes(tokens.at(-1)?.id) || sampling.stop?.some(spells)
      server.jobs.add(job)
      while (!job.aborted && !hasStopped() && tokens.length < sampling.most) {
        const [weights, label] = [server.adapters.get(adapter)?.weights ?? server.weights, server.label]
        const token = await policy.next([...prompt, ...tokens.map(({ id }) => id)], weights, sampling)
        await setImmediate()
        if (token) tokens.push({ ...token, label })
      }
      server.jobs.delete(job)
      const spans = [...Map.groupBy(tokens.keys(), (at) => tokens[at].label)].map(([version, places]) => ({
        version,
        start: places[0],
        end: places.at(-1) + 1,
      }))
      const finish = hasStopped() ? "stop" : tokens.length < sampling.most ? "abort" : "length"
      return { tokens, ids: tokens.map(({ id }) => id), spans, finish }
    },
  }

  const handlers = routes(server)
  const { url, stop } = await listen(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://fake")
    const [route, query] = [`${request.method} ${pathname}`, Object.fromEntries(searchParams)]
    const body = request.method === "POST" ? await json(request) : undefined
    const seen = { route, query, body, key: request.headers.authorization?.replace("Bearer ", "") }
    server.requests.push(seen)
    const forced = await server.intercept?.(seen)
    const answering = async () => handlers[route]?.({ ...seen, response })
    const given = forced ?? (await answering().catch(({ message }) => server.error(500, message)))
    const [status, reply] = Array.isArray(given) ? given : given === undefined ? [404, "Not Found"] : [200, given]
    traffic.push({ kind, route, query, body, reply: forced || status !== 200 ? undefined : reply })
    response.writeHead(status).end(typeof reply === "string" ? reply : JSON.stringify(reply))
  })
  return Object.assign(server, {
    url,
    stop,
    sent: (path) => server.requests.filter(({ route }) => route.endsWith(path)),
  })
}
