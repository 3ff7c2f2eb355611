/** Checks one task: which episodes are played, in what order, and what is asked of them. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type { Episode, EpisodeFault } from "../episode/episode.ts"
import { SILENCE } from "../episode/solution.ts"
import { OUT_OF_TIME } from "../episode/tool-calls.ts"
import type { Spec } from "../task/schema.ts"
import { isLate } from "../task/scoring.ts"
import type { Task } from "../task/task.ts"
import { brief, counts, exchangesOf, type Flaw, LEVELS, passes, quoteFailedCalls } from "./findings.ts"
import { giveaways, type Shown } from "./giveaways.ts"
import type { Lane, Played, Policy, Script } from "./lane.ts"
import { idleBeside } from "./overlap.ts"
import { fareAlike, flawsOfOverlap, flawsOfRepeats } from "./repeats.ts"
import { flawsOfResults, mayRemember, resultsOf } from "./results.ts"
import { BLUFF, flawsOfNoWork, flawsOfSolution } from "./scores.ts"
import { lookAround } from "./shown.ts"
import { flawsOfLength, flawsOfTools } from "./sizes.ts"

export interface Examination {
  readonly repeats: number
  /** The model's, in tokens. */
  readonly context?: number | undefined
  /** Gets every episode, with the name of what was played. */
  onEpisode?(episode: Episode, what: string): void
}

class Faulted extends Data.TaggedError("Faulted")<{ readonly flaw: Flaw }> {}

/** Episodes in new environments that it takes to name the cause of a difference. */
const IN_NEW = 3

const saying = (what: string, answer: string): Policy => ({ what, script: () => Effect.succeed({ answer }) })

const NOTHING = saying("doing nothing", "")

/** From the lease, where `{{workdir}}` is filled in. */
const SOLUTION: Policy = {
  what: "the solution",
  mustPass: true,
  script: ({ spec }, turn) => Effect.succeed(spec.solution?.[turn - 1] ?? SILENCE),
}

const hung = (episode: Episode) =>
  episode.verdicts.some(isLate) || resultsOf(episode).some((result) => result.includes(OUT_OF_TIME))

const isUnsound = (flaws: ReadonlyArray<Flaw>) => flaws.some(({ kind }) => LEVELS[kind] === "unsound")

export const examine = Effect.fnUntraced(function* (
  lane: Lane,
  task: Task,
  { repeats, context, onEpisode }: Examination,
) {
  const spec = task.spec()
  const retried: Array<EpisodeFault> = []
  let shown: Shown = { tools: [], files: new Map() }

  const play = Effect.fnUntraced(function* ({ what, script }: Policy, how: Lane["play"] = lane.play) {
    const episode = yield* how(task, script)
    onEpisode?.(episode, what)
    if (episode.fault) {
      const message = `A fault of the ${episode.fault.by} left ${what} with no score.`
      const evidence = [...quoteFailedCalls(episode), episode.fault.message]
      return yield* new Faulted({ flaw: { kind: "fault", message, evidence } })
    }
    retried.push(...episode.retried)
    return episode
  })

  const inNew = (policy: Policy, times: number) => Effect.replicateEffect(play(policy, lane.playInNew), times)

  /** An episode that fails every time may also owe that to what another row left. */
  const whyItVaries = Effect.fnUntraced(function* (policy: Policy, played: ReadonlyArray<Played>, isWrong: boolean) {
    if (fareAlike(played) && !(isWrong && played.every(({ reused }) => reused))) return []
    return flawsOfRepeats(policy, played, yield* inNew(policy, IN_NEW))
  })

  /** Words such as "done" may stand in the prompt, so long as they are not all that is asked for. */
  const whatGivesItAway = Effect.fnUntraced(function* (idle: Episode, solved: Episode | undefined) {
    const placesOf = (of: Spec) => giveaways(of, shown, solved ? exchangesOf(solved) : [])
    const evidence = placesOf(spec).map((place) => brief(place))
    if (evidence.length === 0) return []
    const isGivenAway = (at: number) =>
      placesOf({ ...spec, evaluators: spec.evaluators.slice(at, at + 1), solution: undefined }).length > 0
    const wantsOnlyWords = idle.verdicts.every(
      (verdict, at) => !counts(verdict) || verdict.score >= 1 || isGivenAway(at),
    )
    const last = spec.solution?.at(-1)
    const isEnough =
      wantsOnlyWords || (last && "answer" in last && passes(yield* play(saying("the answer alone", last.answer))))
    const message = "The agent can see the answer, and the answer alone passes."
    return isEnough ? [{ kind: "answerVisible", message, evidence } satisfies Flaw] : []
  })

  const flaws = Effect.gen(function* () {
    const looks: Script = (lease) =>
      Effect.map(lookAround(lease), (found) => {
        shown = found
        return SILENCE
      })
    // Doing nothing comes first, before any work of the solution's can have been left behind.
    const idle = yield* play({ ...NOTHING, script: looks })
    const bluffed = repeats > 1 && !passes(idle) ? yield* play(saying("a bare claim", BLUFF)) : undefined
    const solved = spec.solution ? yield* play(SOLUTION) : undefined
    const [idles, solutions] = [[idle], solved ? [solved] : []]
    const ofSolution = solved ? flawsOfSolution(solved, spec) : []
    const found = [...ofSolution, ...flawsOfNoWork(idle, bluffed, solved)]
    // Each repeat would wait as long again.
    if (solved ? hung(solved) && isUnsound(ofSolution) : hung(idle) && hung(bluffed ?? idle)) return found

    for (let round = 1; round < repeats; round++) {
      idles.push(yield* play(NOTHING))
      if (solved) solutions.push(yield* play(SOLUTION))
    }
    const ofIdles = yield* whyItVaries(NOTHING, idles, passes(idle))
    const varies = ofIdles.length > 0 ? ofIdles : yield* whyItVaries(SOLUTION, solutions, isUnsound(ofSolution))
    if (varies.length > 0) return varies

    if (isUnsound(found)) return found
    found.push(...(yield* whatGivesItAway(idle, solved)))
    if (solved) found.push(...flawsOfLength(solved, spec))
    if (!solved || repeats === 1) return found

    if (mayRemember(solutions)) found.push(...flawsOfResults([...solutions, ...(yield* inNew(SOLUTION, 2))]))
    // Without a hook to tidy it away, shared state has shown already.
    if (lane.environments > 1 && Object.values(spec.hooks).some(Boolean)) {
      const beside = yield* idleBeside(SOLUTION.script, (script) => play({ what: "one of two at once", script }))
      found.push(...flawsOfOverlap(idle, beside))
    }
    return found
  })

  const found: Array<Flaw> = yield* Effect.catchTag(flaws, "Faulted", ({ flaw }) => Effect.succeed([flaw]))
  if (retried.length > 0) {
    const message = "An attempt was a fault, and the next was not."
    found.push({ kind: "retried", message, evidence: [...new Set(retried.map(({ message }) => message))] })
  }
  return [...found, ...flawsOfTools(shown.tools, spec, context)]
})
