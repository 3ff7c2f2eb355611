/** Which of a run's episodes an export keeps. It holds a few numbers for each that it keeps, and no episode. */
import { escape as escapeRegExp } from "effect/RegExp"
import type { Stop } from "../episode/episode.ts"
import type { StoredEpisode } from "../run/stored-episode.ts"
import type { Split } from "../task/task.ts"

export interface Filters {
  readonly minReward?: number | undefined
  readonly maxReward?: number | undefined
  readonly step?: readonly [first: number, last: number] | undefined
  readonly split?: Split | "all" | undefined
  readonly stop?: ReadonlyArray<Stop> | undefined
  /** Ids, in which `*` stands for any text. */
  readonly task?: ReadonlyArray<string> | undefined
  readonly best?: number | undefined
  readonly unique?: boolean | undefined
}

export const hasFilter = (filters: Filters): boolean => Object.values(filters).some((given) => given !== undefined)

/** What the episodes are called that it leaves out, and which those are. */
export type Rule = readonly [called: string, leavesOut: (episode: StoredEpisode) => boolean]

function matcher(patterns: ReadonlyArray<string>): RegExp {
  const sources = patterns.map((pattern) => pattern.split(/\*+/).map(escapeRegExp).join(".*"))
  return new RegExp(`^(?:${sources.join("|")})$`, "s")
}

export function rulesOf({ minReward, maxReward, step, split = "all", stop, task, best }: Filters): Array<Rule> {
  const tasks = task && matcher(task)
  const needsReward = [minReward, maxReward, best].some((given) => given !== undefined)
  return [
    [split === "train" ? "held out" : "of training rows", (each) => split !== "all" && each.split !== split],
    ["of other steps", (each) => step !== undefined && (each.step < step[0] || each.step > step[1])],
    ["of other tasks", (each) => tasks?.test(each.task) === false],
    ["with another stop reason", (each) => stop?.includes(each.stop) === false],
    ["with no reward", ({ reward }) => needsReward && reward === null],
    [`with a reward below ${minReward}`, ({ reward }) => minReward !== undefined && Number(reward) < minReward],
    [`with a reward above ${maxReward}`, ({ reward }) => maxReward !== undefined && Number(reward) > maxReward],
  ]
}

interface Kept<Note> {
  readonly id: string
  readonly place: number
  readonly reward: number
  readonly note: Note
}

/** Is given every episode, in order. A `Note` is what its caller wants to know later of one that is kept. */
export class Selection<Note> {
  /** How many it has been given. */
  total = 0
  readonly leftOut = new Map<string, number>()
  readonly #byTask = new Map<string, Array<Kept<Note>>>()
  readonly #rules: ReadonlyArray<Rule>
  readonly #best: number | undefined

  constructor(rules: ReadonlyArray<Rule>, best?: number) {
    this.#rules = rules
    this.#best = best
  }

  add(episode: StoredEpisode, note: (episode: StoredEpisode) => Note): void {
    const place = this.total++
    const [called] = this.#rules.find(([, leavesOut]) => leavesOut(episode)) ?? []
    if (called) {
      this.#leaveOut(called)
      return
    }
    const kept = this.#byTask.get(episode.task) ?? []
    this.#byTask.set(episode.task, kept)
    kept.push({ id: episode.id, place, reward: episode.reward ?? 0, note: note(episode) })
    if (this.#best === undefined || kept.length <= this.#best) return
    kept.sort((a, b) => b.reward - a.reward || a.place - b.place).pop()
    this.#leaveOut(`not among their task's best ${this.#best}`)
  }

  /** By their places in the run, counted from 0. */
  kept(): Map<number, Kept<Note>> {
    return new Map(this.#byTask.values().flatMap((kept) => kept.map((each) => [each.place, each] as const)))
  }

  #leaveOut(called: string): void {
    this.leftOut.set(called, (this.leftOut.get(called) ?? 0) + 1)
  }
}

/** It must come last, since it remembers all that it lets through. A chat API's ids for calls are random. */
export function noRepeats(digest: (text: string) => string): Rule {
  const seen = new Set<string>()
  const withoutIds = (key: string, value: unknown) => (key === "id" || key === "tool_call_id" ? undefined : value)
  function isRepeat({ messages, toolset }: StoredEpisode): boolean {
    const key = digest(JSON.stringify([toolset, messages], withoutIds))
    if (seen.has(key)) return true
    seen.add(key)
    return false
  }
  return ["repeated", isRepeat]
}
