/** Run by each runtime: makes the calls in its argument, and prints their results. */
import * as Effect from "effect/Effect"
import { makeCommons } from "../../../core/tools/commons.ts"
import { sandboxFusion } from "../../../tasks/tools/sandbox-fusion.ts"
import { googleSearch } from "../../../tasks/tools/search/google.ts"
import { readPage } from "../../../tasks/tools/search/read-page.ts"
import { searchRetrieval } from "../../../tasks/tools/search/retrieval.ts"

const builtins = { googleSearch, readPage, sandboxFusion, searchRetrieval }

const main = Effect.gen(function* () {
  const commons = yield* makeCommons()
  const results = []
  for (const [name, options, args] of JSON.parse(process.argv[2])) {
    const kit = yield* builtins[name].open(builtins[name].Options.parse(options), { commons, folder: "." })
    const [tool] = (yield* kit.start()).tools
    const result = yield* Effect.catch(tool.call(args), ({ message }) => Effect.succeed({ text: `Fault: ${message}` }))
    results.push(result.text)
  }
  console.log(JSON.stringify(results))
})

await Effect.runPromise(Effect.scoped(main))
