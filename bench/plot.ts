/** Draws learning curves as an SVG: training reward on the left, held-out success on the right. */
import type { StepRecord } from "../core/run/record.ts"
import type { HeldOutScore } from "../core/run/summary.ts"

export interface Curve {
  readonly label: string
  readonly training: ReadonlyArray<StepRecord>
  readonly heldOut: ReadonlyArray<HeldOutScore>
}

const COLOURS = ["#0072b2", "#009e73", "#d55e00", "#777777"]
const [WIDTH, HEIGHT] = [320, 200]

export function plotCurves(curves: ReadonlyArray<Curve>): string {
  const steps = Math.max(...curves.flatMap(({ heldOut }) => heldOut.map(({ step }) => step)))
  const x = (step: number) => Math.round((step / steps) * WIDTH)
  const y = (value: number) => Math.round((1 - value) * HEIGHT)
  const line = (points: ReadonlyArray<readonly [number, number]>) =>
    `<polyline fill="none" points="${points.map(([step, value]) => `${x(step)},${y(value)}`).join(" ")}"/>`

  const panel = (left: number, title: string, draw: (curve: Curve, index: number) => Array<string>) => [
    `<g transform="translate(${left} 36)"><text y="-16" font-weight="bold">${title}</text>`,
    ...[0, 0.25, 0.5, 0.75, 1].map(
      (value) =>
        `<path d="M0 ${y(value)}H${WIDTH}" stroke="#ddd"/><text x="-10" y="${y(value) + 4}" text-anchor="end">${value}</text>`,
    ),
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
