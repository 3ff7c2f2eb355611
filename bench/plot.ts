/** Draws the benchmarks' plots as SVG. */
import type { StepRecord } from "../core/run/record.ts"
import type { HeldOutScore } from "../core/run/summary.ts"

export interface Curve {
  readonly label: string
  readonly training: ReadonlyArray<StepRecord>
  readonly heldOut: ReadonlyArray<HeldOutScore>
}

const COLOURS = ["#0072b2", "#009e73", "#d55e00", "#777777"]
const [WIDTH, HEIGHT] = [320, 200]

const gridLine = (y: number, value: number): string =>
  `<path d="M0 ${y}H${WIDTH}" stroke="#ddd"/><text x="-10" y="${y + 4}" text-anchor="end">${value}</text>`

/** Training reward on the left, and held-out success on the right. */
export function plotCurves(curves: ReadonlyArray<Curve>): string {
  const steps = Math.max(...curves.flatMap(({ heldOut }) => heldOut.map(({ step }) => step)))
  const x = (step: number) => Math.round((step / steps) * WIDTH)
  const y = (value: number) => Math.round((1 - value) * HEIGHT)
  const line = (points: ReadonlyArray<readonly [number, number]>) =>
    `<polyline fill="none" points="${points.map(([step, value]) => `${x(step)},${y(value)}`).join(" ")}"/>`

  const panel = (left: number, title: string, draw: (curve: Curve, index: number) => Array<string>) => [
    `<g transform="translate(${left} 36)"><text y="-16" font-weight="bold">${title}</text>`,
    ...[0, 0.25, 0.5, 0.75, 1].map((value) => gridLine(y(value), value)),
    ...[0, steps / 2, steps].map(
      (step) => `<text x="${x(step)}" y="${HEIGHT + 18}" text-anchor="middle">step ${Math.round(step)}</text>`,
    ),
    ...curves.map(
      (curve, index) => `<g stroke="${COLOURS[index]}" stroke-width="2">${draw(curve, index).join("")}</g>`,
    ),
    "</g>",
  ]

  return [
    '<svg xmlns="http://www.w3.org/2000/svg" width="790" height="295" font-family="sans-serif" font-size="12">',
    '<title>Learning curves of the quickstart</title><rect width="790" height="295" fill="white"/>',
    ...panel(46, "Training reward", ({ training }) => [
      line(training.flatMap(({ step, reward }) => (reward === null ? [] : [[step, reward] as const]))),
    ]),
    ...panel(436, "Held-out success, with 95% intervals", ({ heldOut }, index) => [
      line(heldOut.map(({ step, mean }) => [step, mean])),
      ...heldOut.map(
        ({ step, low, high }) => `<path d="M${x(step) + 3 * index - 4} ${y(low)}V${y(high)}" opacity=".5"/>`,
      ),
    ]),
    ...curves.map(
      ({ label }, index) => `<text x="${46 + 90 * index}" y="282" fill="${COLOURS[index]}">━ ${label}</text>`,
    ),
    "</svg>\n",
  ].join("\n")
}

/** Episodes a second against run workers, under lines for the untuned rollout and the computed limit. */
export function plotSweep(points: ReadonlyArray<readonly [number, number]>, untuned: number, limit: number): string {
  const most = Math.max(...points.map(([workers]) => workers))
  const x = (workers: number) => Math.round((workers / most) * WIDTH)
  const y = (perSecond: number) => Math.round((1 - perSecond / Math.ceil(limit)) * HEIGHT)
  const level = (value: number, label: string, colour: string | undefined, lift: number) =>
    `<path d="M0 ${y(value)}H${WIDTH}" stroke="${colour}" stroke-dasharray="4"/><text x="${WIDTH + 8}" y="${y(value) + lift}" fill="${colour}">${label}</text>`
  const title = "Simulated episodes a second, with 24 acquiring and 120 alive"
  return [
    '<svg xmlns="http://www.w3.org/2000/svg" width="470" height="285" font-family="sans-serif" font-size="12">',
    `<title>${title}</title><rect width="470" height="285" fill="white"/>`,
    `<g transform="translate(36 36)"><text y="-16" font-weight="bold">${title}</text>`,
    ...Array.from({ length: Math.ceil(limit) + 1 }, (_, value) => gridLine(y(value), value)),
    ...points.map(([workers]) => `<text x="${x(workers)}" y="${HEIGHT + 18}" text-anchor="middle">${workers}</text>`),
    `<text x="${WIDTH / 2}" y="${HEIGHT + 38}" text-anchor="middle">run workers</text>`,
    level(limit, "computed limit", COLOURS[3], -4),
    level(untuned, "untuned", COLOURS[1], 10),
    `<polyline fill="none" stroke="${COLOURS[0]}" stroke-width="2" points="${points.map(([workers, value]) => `${x(workers)},${y(value)}`).join(" ")}"/>`,
    "</g></svg>\n",
  ].join("\n")
}

export interface Bar {
  readonly label: string
  readonly isOurs: boolean
  readonly median: number
  readonly low: number
  readonly high: number
}

/** Panels of bars in two columns, each on a scale of its own that starts at 0. A line shows each bar's range. */
export function plotBars(title: string, panels: ReadonlyArray<{ title: string; bars: ReadonlyArray<Bar> }>): string {
  const [LABELS, LENGTH, COLUMN, LINE] = [185, 190, 430, 20]
  const heightOf = (row: number) =>
    44 + LINE * Math.max(...panels.slice(2 * row, 2 * row + 2).map(({ bars }) => bars.length))
  const topOf = (row: number): number => (row === 0 ? 56 : topOf(row - 1) + heightOf(row - 1))
  const drawn = panels.flatMap(({ title, bars }, index) => {
    const x = (value: number) => LABELS + Math.round((value / Math.max(...bars.map(({ high }) => high))) * LENGTH)
    return [
      `<g transform="translate(${12 + COLUMN * (index % 2)} ${topOf(index >> 1)})"><text font-weight="bold">${title}</text>`,
      ...bars.map(({ label, isOurs, median, low, high }, at) =>
        [
          `<g transform="translate(0 ${LINE * (at + 1)})"><text x="${LABELS - 6}" y="4" text-anchor="end">${label}</text>`,
          `<path d="M${LABELS} 0H${x(median)}" stroke="${isOurs ? COLOURS[0] : "#aaa"}" stroke-width="14"/>`,
          `<path d="M${x(low)} 0H${x(high)}" stroke="black"/>`,
          `<text x="${x(high) + 5}" y="4">${Number(median.toPrecision(3))}</text></g>`,
        ].join(""),
      ),
      "</g>",
    ]
  })
  const size = `width="${2 * COLUMN + 12}" height="${topOf(Math.ceil(panels.length / 2)) - 24}"`
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12">`,
    `<title>${title}</title><rect ${size} fill="white"/><text x="12" y="24" font-size="15">${title}</text>`,
    ...drawn,
    "</svg>\n",
  ].join("\n")
}
