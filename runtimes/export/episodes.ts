/** The episodes that an export keeps. It reads the run twice, first to choose, so that it never holds them. */
import { createHash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Toolset } from "../../core/episode/toolset.ts"
import { RunFailed } from "../../core/errors.ts"
import { type Filters, hasFilter, noRepeats, type Rule, rulesOf, Selection } from "../../core/export/selection.ts"
import { hasImages, roleOfResults, rulesForTranscripts, transcriptOf } from "../../core/export/transcript.ts"
import { notify } from "../../core/progress.ts"
import { fromStored, type StoredEpisode } from "../../core/run/stored-episode.ts"
import { readEpisodes, readLog, readStored } from "../run/reading.ts"

const sha256 = (text: string) => createHash("sha256").update(text).digest("base64")

const select = Effect.fnUntraced(function* <Note>(
  folder: string,
  { best, unique }: Filters,
  rules: ReadonlyArray<Rule>,
  note: (episode: StoredEpisode) => Note,
) {
  const selection = new Selection<Note>(unique ? [...rules, noRepeats(sha256)] : rules, best)
  yield* Stream.runForEach(readStored(folder), (episode) => Effect.sync(() => selection.add(episode, note)))
  const [kept, { total, leftOut }] = [selection.kept(), selection]
  const reasons = [...leftOut].map(([called, count]) => `${count} ${called}`).join(", ")
  yield* notify(`Kept ${kept.size} of ${total} episodes.${reasons && ` Left out: ${reasons}.`}`)
  const rewound = new RunFailed({ message: `${folder} was resumed while it was read. Export it again.` })
  // A live run has more by now.
  const episodes = readStored(folder).pipe(
    Stream.take(total),
    Stream.zipWithIndex,
    Stream.filter(([, place]) => kept.has(place)),
    Stream.mapEffect(([episode, place]) => (kept.get(place)?.id === episode.id ? Effect.succeed(episode) : rewound)),
  )
  return { episodes, notes: Array.from(kept.values(), ({ note }) => note) }
})

export const filteredEpisodes = (folder: string, filters: Filters) =>
  hasFilter(filters)
    ? select(folder, filters, rulesOf(filters), () => undefined).pipe(
        Effect.map(({ episodes }) => Stream.map(episodes, fromStored)),
        Stream.unwrap,
      )
    : readEpisodes(folder)

/** What is easily trained on by mistake. */
const CAVEATS = {
  failed: "have a reward of 0 or less. --min-reward leaves them out.",
  heldOut: "are held out. A model that is trained on them can no longer be measured on those rows.",
  toolless: "were stored without their tools, so `tools` is null, and an action in plain text shows as a call too.",
  inline:
    "have tools' output within the assistant's message, as the policy read it. A trainer will count it in the loss.",
}

export const transcripts = (folder: string, filters: Filters) =>
  Effect.gen(function* () {
    const toolsets = new Map<string | undefined, Toolset>()
    yield* Stream.runForEach(readLog(folder, "toolsets"), (line) => Effect.sync(() => toolsets.set(line.digest, line)))
    const toolsetOf = ({ toolset }: StoredEpisode) => toolsets.get(toolset)
    const rules: Array<Rule> = [
      ...rulesForTranscripts(filters, toolsetOf),
      // A live run may have come to new ones since they were read.
      ["whose tools are not in the run", ({ toolset }) => toolset !== undefined && !toolsets.has(toolset)],
    ]
    const { episodes, notes } = yield* select(folder, filters, rules, (episode) => {
      const { actions } = toolsetOf(episode) ?? {}
      return {
        images: hasImages(episode),
        failed: filters.minReward === undefined && Number(episode.reward) <= 0,
        heldOut: episode.split === "heldOut",
        toolless: episode.toolset === undefined,
        inline:
          actions &&
          !roleOfResults(episode, actions) &&
          episode.messages.slice(0, -1).some(({ role }) => role === "tool"),
      }
    })
    for (const [caveat, words] of Object.entries(CAVEATS)) {
      const { length } = notes.filter((note) => Reflect.get(note, caveat))
      if (length > 0) yield* notify(`Warning: ${length} of those kept ${words}`)
    }
    const withImages = notes.some(({ images }) => images)
    return Stream.map(episodes, (episode) => transcriptOf(episode, toolsetOf(episode), withImages))
  }).pipe(Stream.unwrap)
