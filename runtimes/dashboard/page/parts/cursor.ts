/** Moving along a chart, the timeline or the tokens by keyboard. To a screen reader each is a slider. */
import type { Keys } from "../shell/keys.ts"
import { change, numberIn, type Route } from "../shell/route.ts"
import { clamp } from "./figures.ts"

/** `at` is one of `count` places. */
export function cursorKeys(at: number, count: number, moveTo: (index: number) => void): Keys {
  const to = (index: number) => () => moveTo(clamp(index, 0, count - 1))
  const leap = clamp(Math.round(count / 10), 2, 100)
  return {
    ArrowLeft: to(at - 1),
    ArrowRight: to(at + 1),
    PageUp: to(at - leap),
    PageDown: to(at + leap),
    Home: to(0),
    End: to(count - 1),
  }
}

export type Range = readonly [from: number, to: number]

export function zoomFrom(params: Route["params"]): Range | undefined {
  const [from, to] = [numberIn(params.from), numberIn(params.to)]
  return from !== undefined && to !== undefined && from < to ? [from, to] : undefined
}

/** In whole steps or milliseconds. */
export function setZoom(zoom: Range | undefined): void {
  const [from, to] = zoom?.map(Math.round) ?? []
  change({ from, to: from === undefined ? undefined : Math.max(to ?? from, from + 1) }, "zoom")
}

function placed(from: number, width: number, [least, most]: Range): Range | undefined {
  if (width >= most - least) return undefined
  const start = clamp(from, least, most - width)
  return [start, start + width]
}

/** `zoom`, moved no further than it takes to show `point`. No zoom stands for all of `whole`. */
export function showing(point: number, zoom: Range | undefined, whole: Range): Range | undefined {
  if (!zoom || (point >= zoom[0] && point <= zoom[1])) return zoom
  const width = zoom[1] - zoom[0]
  return placed(point - width / 2, width, whole)
}

export function zoomKeys(
  around: number,
  { zoom, whole, narrowest }: { zoom: Range | undefined; whole: Range; narrowest: number },
): Keys {
  const [from, to] = zoom ?? whole
  const by = (factor: number) => () => {
    const width = Math.max(narrowest, (to - from) * factor)
    setZoom(placed(around - width / 2, width, whole))
  }
  return { "+": by(0.5), "=": by(0.5), "-": by(2), 0: () => setZoom(undefined) }
}
