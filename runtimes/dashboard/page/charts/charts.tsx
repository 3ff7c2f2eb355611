/** Charts that share a cursor, a zoom and their smoothing. */
import type { ComponentChildren } from "preact"
import { useMemo, useState } from "preact/hooks"
import { type Range, setZoom, zoomFrom } from "../parts/cursor.ts"
import { clamp } from "../parts/figures.ts"
import { change, numberIn, type Route } from "../shell/route.ts"
import { Chart, type Figure } from "./chart.tsx"
import { stepsOf } from "./series.ts"

const MOST_SMOOTHING = 0.95

interface Props {
  readonly figures: ReadonlyArray<Figure>
  readonly params: Route["params"]
  readonly class: string
  /** The legend. */
  readonly children?: ComponentChildren
}

export function Charts({ figures, params, children, class: layout }: Props) {
  const [cursor, setCursor] = useState<number | undefined>(undefined)
  const whole = useMemo((): Range => {
    const steps = stepsOf(figures.flatMap(({ series }) => series))
    const [first = 0, last = 1] = [steps[0], steps.at(-1)]
    return first < last ? [first, last] : [first - 1, last + 1]
  }, [figures])
  const zoom = zoomFrom(params)
  const smoothing = clamp(numberIn(params.smoothing) ?? 0, 0, MOST_SMOOTHING)

  return (
    <div class="stack">
      <div class="bar">
        {children}
        <div class="bar adjust">
          {zoom && (
            <button type="button" onClick={() => setZoom(undefined)}>
              Show all steps
            </button>
          )}
          <label>
            Smoothing
            <input
              type="range"
              min={0}
              max={MOST_SMOOTHING}
              step={0.05}
              value={smoothing}
              onInput={(event) => change({ smoothing: event.currentTarget.valueAsNumber || undefined }, "smoothing")}
            />
          </label>
        </div>
      </div>
      <div class={`charts ${layout}`}>
        {figures.map((figure) => (
          <Chart key={figure.title} figure={figure} shared={{ whole, zoom, cursor, setCursor, smoothing }} />
        ))}
      </div>
    </div>
  )
}
