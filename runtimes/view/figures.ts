/** A run's totals, and each step's. An episode without a reward is counted, and is in no mean. */
import type { RunInfo, StepPoint } from "../../core/http/dashboard/protocol.ts"
import { sum } from "../../core/sum.ts"
import type { Database } from "./database.ts"
import type { StepFigures } from "./logs.ts"

/** Which episodes stand for a step. It takes a 1 for all of them, and a 0 for those that are trained on. */
export const OF_STEP = "(? OR split = 'train')"

type Totals = Pick<RunInfo, "episodes" | "stops" | "faults" | "meanReward" | "latestReward" | "lastStep">

/** Each task counts once, however many of its episodes were faults. */
const meanOfTasks = (database: Database): number | null =>
  database.one<{ mean: number | null }>(
    "SELECT avg(mean) AS mean FROM (SELECT avg(reward) AS mean FROM episodes GROUP BY task)",
  )?.mean ?? null

const meanOfLastStep = (database: Database): number | null =>
  database.one<{ mean: number | null }>(`
    SELECT avg(reward) AS mean FROM episodes
    WHERE split = 'train' AND step = (SELECT max(step) FROM episodes WHERE split = 'train' AND reward NOT NULL)`)
    ?.mean ?? null

export function totalsOf(database: Database, trains: boolean): Totals {
  const rows = database.all<
    { stop: string; fault: string | null } & Record<"episodes" | "scored" | "reward" | "step", number>
  >(`
    SELECT stop, fault, count(*) AS episodes, count(reward) AS scored, total(reward) AS reward, max(step) AS step
    FROM episodes GROUP BY stop, fault`)
  const total = (figure: "episodes" | "scored" | "reward", of = rows) => sum(of.map((row) => row[figure]))
  const countsBy = (name: "stop" | "fault") =>
    Object.fromEntries(
      [...Map.groupBy(rows, (row) => row[name])].flatMap(([key, of]) => (key ? [[key, total("episodes", of)]] : [])),
    )
  const meanOfEpisodes = total("scored") > 0 ? total("reward") / total("scored") : null
  const meanReward = trains ? meanOfEpisodes : meanOfTasks(database)
  return {
    episodes: total("episodes"),
    stops: countsBy("stop"),
    faults: countsBy("fault"),
    meanReward,
    latestReward: trains ? meanOfLastStep(database) : meanReward,
    lastStep: Math.max(0, ...rows.map(({ step }) => step)),
  }
}

type Played = Pick<StepPoint, "step" | "episodes" | "faults" | "reward" | "length" | "entropy"> &
  Record<"oldest" | "tokens" | "seconds", number | null>

const PLAYED = `
  SELECT step, count(*) AS episodes, count(fault) AS faults, avg(reward) AS reward, sum(tokens) AS tokens,
    avg(tokens) FILTER (WHERE reward NOT NULL) AS length,
    min(oldest) FILTER (WHERE reward NOT NULL) AS oldest,
    total(surprisal) FILTER (WHERE reward NOT NULL) / total(rated) FILTER (WHERE reward NOT NULL) AS entropy,
    (max(began + 1000 * seconds) - min(began)) / 1000.0 AS seconds
  FROM episodes WHERE ${OF_STEP} GROUP BY step ORDER BY step`

const perSecond = (amount: number | null, seconds: number | null) =>
  amount !== null && seconds ? amount / seconds : null

/** A step with no record, such as the one under way, has its speed from its episodes' traces. */
export function stepPoints(
  database: Database,
  records: ReadonlyMap<number, StepFigures>,
  trains: boolean,
): Array<StepPoint> {
  return database.all<Played>(PLAYED, Number(!trains)).map(({ oldest, tokens, seconds: traced, ...played }) => {
    const { seconds = traced, staleness, engine, limitedBy = null } = records.get(played.step) ?? {}
    return {
      ...played,
      reward: trains ? played.reward : meanOfTasks(database),
      staleness: staleness ?? (trains && oldest !== null ? Math.max(0, played.step - 1 - oldest) : null),
      tokensPerSecond: engine?.tokensPerSecond || perSecond(tokens, seconds),
      // An `eval` that was resumed has timed only its last part.
      episodesPerSecond: perSecond(played.episodes, trains ? seconds : traced),
      engineBusy: engine?.busy ?? null,
      limitedBy,
    }
  })
}
