/** `search_retrieval`: passages from a retriever with Search-R1's API, or from an index of our own over a corpus file. */
import { statSync } from "node:fs"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { strip } from "../../../core/episode/python-text.ts"
import type { Fault } from "../../../core/errors.ts"
import { closedObject } from "../../../core/problems.ts"
import { Count, Seconds } from "../../../core/task/fields.ts"
import { type ActionSyntax, type Builtin, declareTool, type Site } from "../../../core/tools/builtin.ts"
import { blocksIn } from "../blocks.ts"
import { openService, orVariable, serviceFields, Url } from "../services/service.ts"
import { head } from "../text.ts"
import { cacheFields, cacheFiles, type Found, openCache } from "./cache.ts"
import { readCorpus } from "./corpus.ts"
import { sharedIndex, USUAL_RANKING } from "./shared-index.ts"

/** Search-R1's dense retrievers read 256 tokens of a query, and Lucene fails on one of over 1,024 words. */
const LONGEST_QUERY = 2000

const Options = closedObject({
  corpus: z.string().min(1).nullish(),
  url: Url.optional(),
  topk: orVariable(z.coerce.number().pipe(Count.max(1000)), "RETRIEVER_TOPK", "3"),
  k1: z.number().min(0).default(USUAL_RANKING.k1),
  b: z.number().min(0).max(1).default(USUAL_RANKING.b),
  seconds: Seconds.default(30),
  ...serviceFields(64),
  ...cacheFields,
}).transform(({ corpus, ...options }) => {
  const variable = options.url ? undefined : process.env.RETRIEVER_CORPUS
  return { ...options, corpus: corpus ?? (variable ? resolve(variable) : undefined) }
})
type Options = z.output<typeof Options>

const urlOf = ({ url }: Options): string => url ?? (process.env.RETRIEVER_URL || "http://127.0.0.1:8000/retrieve")

const Document = z.object({ contents: z.string() })
const Scored = z.object({ document: Document }).transform(({ document }) => document)
const Retrieved = z.object({ result: z.tuple([z.array(z.union([Scored, Document]))]) })

function listed(passages: ReadonlyArray<string>): Found {
  const lines = passages.map((passage, index) => {
    const [title, ...text] = passage === "" ? ["No title", "No content"] : passage.split("\n")
    return `Doc ${index + 1}(Title: ${title}) ${text.join("\n")}\n`
  })
  return { text: strip(lines.join("")) }
}

type Search = (query: string) => Effect.Effect<Found, Fault>

const openRetriever = Effect.fnUntraced(function* (options: Options, site: Site): Effect.fn.Return<Search, Fault> {
  const url = urlOf(options)
  const ask = yield* openService("The retriever", { ...options, url }, site.commons)
  const cached = yield* openCache(options, site)
  return (query) => {
    const body = { queries: [query], topk: options.topk, return_scores: true }
    const asking = ask({
      body,
      seconds: options.seconds,
      read: ({ status, json }) => (status === 200 ? Retrieved.safeParse(json).data?.result[0] : undefined),
    })
    return cached(
      ["search_retrieval", url, body],
      Effect.map(asking, (documents) => listed(documents.map(({ contents }) => contents))),
    )
  }
})

const openIndex = Effect.fnUntraced(function* (path: string, options: Options, { commons }: Site) {
  const find = yield* sharedIndex(commons, "search_retrieval", path, readCorpus)
  return ((query) => Effect.sync(() => listed(find(query, options).map(({ passage }) => passage)))) satisfies Search
})

const tool = declareTool(
  { name: "search_retrieval", description: "Finds the passages that best match a query.", repeatable: true },
  z.object({ query: z.string() }),
)

const lastTagged = (action: string, tag: string) => blocksIn(action, new RegExp(`<${tag}>`), `</${tag}>`).at(-1)

const syntax: ActionSyntax = {
  usage: "You can search for information by putting your query between <search> and </search> tags.",
  stops: ["</search>", "</answer>"],
  accepts: (action) => Effect.succeed((lastTagged(action, "search") ?? lastTagged(action, "answer")) !== undefined),
}

export const searchRetrieval: Builtin<Options> = {
  Options,
  stateless: true,
  check(options, folder) {
    const { corpus, url } = options
    if (corpus === undefined)
      return Url.safeParse(urlOf(options)).success
        ? []
        : [{ path: ["url"], message: "RETRIEVER_URL is no http or https URL." }]
    if (url) return [{ path: ["url"], message: "give either `url` or `corpus`." }]
    const isFile = statSync(resolve(folder, corpus), { throwIfNoEntry: false })?.isFile()
    return isFile ? [] : [{ path: ["corpus"], message: `there is no file ${corpus}.` }]
  },
  hidden: (options) => (options.corpus ? [options.corpus] : cacheFiles(options)),
  open: Effect.fnUntraced(function* (options, site) {
    const find: Search = options.corpus
      ? yield* openIndex(resolve(site.folder, options.corpus), options, site)
      : yield* openRetriever(options, site)
    const search = (query: string) => Effect.map(find(head(strip(query), LONGEST_QUERY)), ({ text }) => text)
    const tools = [tool(({ query }) => Effect.map(search(query), (text) => ({ text: text || "No passage matches." })))]
    const act = Effect.fnUntraced(function* (action: string) {
      const query = lastTagged(action, "search")
      if (query === undefined) return { observation: "", done: true, valid: false }
      return { observation: `\n\n<information>${yield* search(query)}</information>\n\n`, done: false, valid: true }
    })
    return { syntax, start: () => Effect.succeed({ tools, act }) }
  }),
}
