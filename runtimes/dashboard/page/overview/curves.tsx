import { useLayoutEffect, useState } from "preact/hooks"
import type { RunInfo, StepPoint, Steps } from "../../../../core/http/dashboard/protocol.ts"
import type { Split } from "../../../../core/task/task.ts"
import type { Figure } from "../charts/chart.tsx"
import { Charts } from "../charts/charts.tsx"
import { Picker, pickingOf } from "../charts/picking.tsx"
import { COLOURS, type Series } from "../charts/series.ts"
import { amount, compact, percent, score, whole } from "../parts/figures.ts"
import { Awaited } from "../parts/states.tsx"
import { pathOf, useAnswers } from "../shell/answers.ts"
import { go, linkTo } from "../shell/route.ts"
import { hasSteps, type ViewProps } from "../shell/view.ts"

type Drawn = Steps & Omit<Series, "points">

/** An `eval` has one at most, which is drawn as a baseline. */
function heldOutPoints({ isLevel, heldOut, evaluated }: Drawn): Series["points"] {
  if (!isLevel) return heldOut.map(({ mean, ...rest }) => ({ ...rest, value: mean }))
  const baseline = evaluated?.splits.heldOut
  return baseline ? [{ step: 0, value: baseline.mean }] : []
}

function figuresOf(run: RunInfo, drawn: ReadonlyArray<Drawn>): Array<Figure> {
  const episodesOf = (split: Split, fault?: "any") => (step: number) =>
    go(linkTo("episodes", { run: run.key, fromStep: step, toStep: step, split, fault }))
  const timelineOf = (step: number) => go(linkTo("timeline", { run: run.key, fromStep: step, toStep: step }))
  const along = (field: Exclude<keyof StepPoint, "limitedBy">, runs = drawn.filter(({ isLevel }) => !isLevel)) =>
    runs.map(({ steps, ...rest }) => ({ ...rest, points: steps.map((at) => ({ step: at.step, value: at[field] })) }))
  const heldOut = drawn
    .map((each) => ({ ...each, points: heldOutPoints(each) }))
    .filter(({ points }) => points.length > 0)
  const isEmpty = drawn.every(({ steps }) => steps.length === 0)
  const absent = drawn.length === 0 ? "No run is chosen." : isEmpty ? "No step yet." : "Not recorded."
  const usual = { show: amount, tick: compact, absent, open: episodesOf("train") }
  const counts = { ...usual, show: whole, isWhole: true }
  const speeds = { ...usual, open: timelineOf }

  return [
    { ...usual, title: "Reward", unit: "mean in training", show: score, series: along("reward", [...drawn]) },
    {
      ...usual,
      title: "Held-out reward",
      unit: "with its 95% interval",
      show: score,
      series: heldOut,
      open: episodesOf("heldOut"),
    },
    { ...usual, title: "Length", unit: "sampled tokens an episode", series: along("length", [...drawn]) },
    { ...usual, title: "Entropy", unit: "nats a sampled token", series: along("entropy", [...drawn]) },
    { ...speeds, title: "Throughput", unit: "sampled tokens a second", series: along("tokensPerSecond") },
    {
      ...speeds,
      title: "Engine busy",
      unit: "share of the time",
      show: percent,
      tick: percent,
      most: 1,
      series: along("engineBusy"),
    },
    { ...speeds, title: "Pace", unit: "episodes a second", series: along("episodesPerSecond") },
    { ...counts, title: "Staleness", unit: "versions behind, at most", series: along("staleness") },
    { ...counts, title: "Faults", unit: "episodes", series: along("faults"), open: episodesOf("train", "any") },
  ]
}

export function Curves({ run, runs, params }: ViewProps) {
  const alike = runs.filter((each) => each !== run && hasSteps(each) && each.manifest.tasks === run.manifest.tasks)
  const usual = [run, ...alike].slice(0, COLOURS)
  const keysOf = (some: ReadonlyArray<RunInfo>) => some.map(({ key }) => key)
  const picking = pickingOf(keysOf(runs), keysOf(usual), params)
  const shown = runs.filter(({ key }) => picking.has(key)).sort((a, b) => picking.slotOf(a.key) - picking.slotOf(b.key))
  const { value, outdated, error } = useAnswers<Steps>(
    shown.map((each) => pathOf(each, "steps")),
    shown.map(({ revision }) => revision).join(),
  )
  const [figures, setFigures] = useState<ReadonlyArray<Figure> | undefined>(undefined)
  useLayoutEffect(() => {
    // Until the answer for a new choice is here, the last one stays drawn.
    if (outdated || !value) return
    const drawn = shown.flatMap((each, index) => {
      const steps = value[index]
      return steps ? [{ ...steps, label: each.name, slot: picking.slotOf(each.key), isLevel: !hasSteps(each) }] : []
    })
    setFigures(figuresOf(run, drawn))
  }, [value, outdated, params.show])

  return (
    <Awaited answer={{ value: figures, outdated: outdated ?? false, error }}>
      {(drawn) => (
        <Charts figures={drawn} params={params} class="by-three">
          <fieldset class="legend" aria-label="Runs in the charts">
            {runs.map((each) => (
              <Picker key={each.key} id={each.key} label={each.name} isLevel={!hasSteps(each)} picking={picking} />
            ))}
          </fieldset>
        </Charts>
      )}
    </Awaited>
  )
}
