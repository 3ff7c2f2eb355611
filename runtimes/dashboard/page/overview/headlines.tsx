import type { Evaluated, RunInfo, Steps } from "../../../../core/http/dashboard/protocol.ts"
import type { Interval } from "../../../../core/run/intervals.ts"
import { amount, percent, score, signed, total, whole } from "../parts/figures.ts"
import { LIMITS } from "../parts/words.ts"
import { hasSteps } from "../shell/view.ts"

type Headline = readonly [label: string, value: string, note: string]

const within = ({ low, high }: Interval) => `95%: ${score(low)} to ${score(high)}`

/** The largest k, and each split where there are two. */
function besideMean({ pass, splits: { train, heldOut } }: Evaluated): Array<Headline> {
  const [first, last] = [pass[0], pass.findLast(({ k }) => k > 1)]
  const figures: Array<readonly [string, Interval | undefined]> = [
    ["Training rows", heldOut && train],
    ["Held-out rows", train && heldOut],
    ["pass@1", first?.any],
    [`pass@${last?.k} (any)`, last?.any],
    [`pass^${last?.k} (all)`, last?.all],
  ]
  return figures.flatMap(([label, found]) => (found ? [[label, score(found.mean), within(found)] as const] : []))
}

function heldOutNote(heldOut: Steps["heldOut"]): string {
  const [first, last] = [heldOut[0], heldOut.at(-1)]
  if (!first || !last) return "not measured"
  return first === last ? `at step ${last.step}` : `${signed(last.mean - first.mean)} since step ${first.step}`
}

function headlinesOf({ run, steps, heldOut, evaluated }: Steps & { readonly run: RunInfo }): Array<Headline> {
  const faults = total(Object.values(run.faults))
  const episodes: Headline = [
    "Episodes",
    whole(run.episodes),
    faults > 0 ? `${whole(faults)} ended in a fault` : "no faults",
  ]
  const timed = steps.findLast((step) => step.limitedBy !== null)
  const limit: Headline = [
    "Limited by",
    timed?.limitedBy ? LIMITS[timed.limitedBy].name : "–",
    timed ? `engine busy ${percent(timed.engineBusy)}` : "not recorded",
  ]
  const scored = steps.findLast((step) => step.reward !== null)
  if (!hasSteps(run))
    return [
      ["Mean reward", score(evaluated?.mean ?? run.meanReward), evaluated ? within(evaluated) : "of the scored tasks"],
      ...(evaluated ? besideMean(evaluated) : []),
      episodes,
      ["Length", amount(scored?.length), "tokens an episode"],
      ["Entropy", amount(scored?.entropy), "nats a sampled token"],
      ["Throughput", amount(steps[0]?.episodesPerSecond), "episodes a second"],
      limit,
    ]
  const { command, settings } = run.manifest
  return [
    ["Step", whole(run.lastStep), command === "train" ? `of ${whole(settings.steps)}` : "so far"],
    [
      "Reward",
      score(scored?.reward),
      scored
        ? `at step ${scored.step}${scored.limitedBy || run.state !== "live" ? "" : ", so far"}`
        : "none scored yet",
    ],
    ["Held-out reward", score(heldOut.at(-1)?.mean), heldOutNote(heldOut)],
    episodes,
    ["Throughput", amount(timed?.tokensPerSecond), "sampled tokens a second"],
    limit,
  ]
}

export const Headlines = (props: Steps & { readonly run: RunInfo }) => (
  <dl class="card headlines">
    {headlinesOf(props).map(([label, value, note]) => (
      <div key={label}>
        <dt>{label}</dt>
        <dd class="value">{value}</dd>
        <dd>{note}</dd>
      </div>
    ))}
  </dl>
)
