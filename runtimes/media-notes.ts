/** Tells a person at a terminal of an image or a sound, which `try` and `play` cannot show. */
import { writeFile } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { readImage } from "../core/episode/image.ts"
import { describe, environmentFault } from "../core/errors.ts"
import { makeFolder } from "../providers/host/folders.ts"

/** Images and sounds are saved in `folder`, if there is one, and no file there is written over. */
export function makeMediaNotes(folder: string | undefined) {
  let saved = 0
  async function save(into: string, kind: string, ending: string, base64: string): Promise<string> {
    makeFolder(into)
    while (true) {
      const file = join(into, `${kind}-${++saved}.${ending}`)
      try {
        await writeFile(file, base64, { encoding: "base64", flag: "wx" })
        return file
      } catch (error) {
        if (Object(error).code !== "EEXIST") throw error
      }
    }
  }

  return Effect.fnUntraced(function* (url: string) {
    const [head = "", kind = "", ending = ""] = /^data:(image|audio)\/(?:x-)?(\w+)[^,]*;base64,/.exec(url) ?? []
    if (!head) return `(${url.slice(0, 200)})`
    const image = kind === "image" ? readImage(url) : ""
    const what = `${kind}/${ending}${typeof image === "string" ? "" : `, ${image.width}x${image.height}`}`
    if (folder === undefined) return `(${what}; --out FOLDER saves it)`
    return yield* Effect.tryPromise({
      try: async () => `(${what}: ${await save(folder, kind, ending, url.slice(head.length))})`,
      catch: (error) => environmentFault(`--out: ${describe(error)}`),
    })
  })
}
