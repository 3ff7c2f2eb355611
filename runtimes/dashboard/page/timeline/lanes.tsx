/** Episodes along time, in as many lanes as were under way at once. */
import { useMemo, useRef, useState } from "preact/hooks"
import type { Timeline } from "../../../../core/http/dashboard/protocol.ts"
import { Score, StopBadge } from "../parts/badges.tsx"
import { cursorKeys, type Range, setZoom, showing, zoomFrom, zoomKeys } from "../parts/cursor.ts"
import { clamp, duration, score, share, whole } from "../parts/figures.ts"
import { STOPS } from "../parts/words.ts"
import { onKeys } from "../shell/keys.ts"
import { go, linkTo } from "../shell/route.ts"
import { hasSteps, lastRead, type ViewProps } from "../shell/view.ts"
import { Bars, TimeSpent } from "./bars.tsx"
import { inLanes, lengthOf, type Timed } from "./layout.ts"
import { across, EngineTrack, StepTrack, TimeAxis } from "./tracks.tsx"

const NARROWEST_MS = 50

const rangeOf = (episode: Timed): Range => [episode.began, episode.began + lengthOf(episode)]

export function Lanes({ run, params, timeline }: ViewProps & { readonly timeline: Timeline }) {
  const { placed, lanes } = useMemo(() => inLanes(timeline.episodes, rangeOf), [timeline])
  const all: Range = [timeline.from, Math.max(timeline.to, timeline.from + 1)]
  const chosenZoom = zoomFrom(params)
  // The steps may have moved on from it.
  const zoom = chosenZoom && chosenZoom[1] > all[0] && chosenZoom[0] < all[1] ? chosenZoom : undefined
  const range = zoom ?? all
  const [chosenId, setChosenId] = useState(lastRead.id)
  const [dragged, setDragged] = useState<Range | undefined>(undefined)
  const press = useRef<{ x: number; time: number } | null>(null)

  const index = Math.max(
    0,
    placed.findIndex(({ id }) => id === chosenId),
  )
  const at = placed[index]
  const chosen = at?.id === chosenId ? at : undefined
  const open = (id: string | undefined) => id && go(linkTo("episode", { run: run.key, id }))

  function moveTo(next: number) {
    setChosenId(placed[next]?.id)
    if (zoom) setZoom(showing(placed[next]?.began ?? all[0], zoom, all))
  }
  function under({ clientX, clientY, currentTarget }: PointerEvent & { currentTarget: HTMLElement }) {
    const box = currentTarget.getBoundingClientRect()
    const perPixel = (range[1] - range[0]) / box.width
    const time = clamp(range[0] + (clientX - box.left) * perPixel, ...range)
    const lane = Math.floor(((clientY - box.top) / box.height) * lanes)
    const isNear = ([from, to]: Range) => time >= from - 2 * perPixel && time <= to + 2 * perPixel
    return { time, id: placed.find((each) => each.lane === lane && isNear(rangeOf(each)))?.id }
  }
  function release() {
    press.current = null
    setDragged(undefined)
  }

  return (
    <section class="card timeline">
      {hasSteps(run) && (
        <>
          <h2>
            Steps <small>and what limited each</small>
          </h2>
          <StepTrack timeline={timeline} range={range} />
        </>
      )}
      <EngineTrack timeline={timeline} range={range} />
      <div class="bar">
        <h2>
          Episodes{" "}
          <small>
            {placed.length < timeline.total ? `an even sample, ${whole(placed.length)} of ` : ""}
            {whole(timeline.total)}, with the mean time in each place
          </small>
        </h2>
        <TimeSpent traces={timeline.episodes} />
      </div>
      <div
        class="lanes"
        style={{ height: `${lanes * clamp(Math.floor(400 / lanes), 2, 22)}px` }}
        role="slider"
        tabIndex={0}
        aria-label="Episodes along time"
        aria-valuemin={1}
        aria-valuemax={placed.length}
        aria-valuenow={index + 1}
        aria-valuetext={
          at && `${at.id}: reward ${score(at.reward)}, ${STOPS[at.stop]}, ${duration(lengthOf(at) / 1000)}`
        }
        onFocus={({ currentTarget }) => currentTarget.matches(":focus-visible") && moveTo(index)}
        onKeyDown={onKeys({
          ...cursorKeys(index, placed.length, moveTo),
          ...zoomKeys(at ? at.began + lengthOf(at) / 2 : all[0], { zoom, whole: all, narrowest: NARROWEST_MS }),
          Enter: () => open(at?.id),
        })}
        onPointerDown={(event) => {
          if (event.button !== 0) return
          const { time, id } = under(event)
          press.current = { x: event.clientX, time }
          event.currentTarget.setPointerCapture(event.pointerId)
          setChosenId(id)
        }}
        onPointerMove={(event) => {
          const { time, id } = under(event)
          const start = press.current
          if (start && Math.abs(event.clientX - start.x) > 4)
            setDragged([Math.min(start.time, time), Math.max(start.time, time)])
          else if (id) setChosenId(id)
        }}
        onPointerUp={(event) => {
          if (dragged) setZoom([dragged[0], Math.max(dragged[1], dragged[0] + NARROWEST_MS)])
          else if (press.current && event.pointerType === "mouse") open(under(event).id)
          release()
        }}
        onPointerCancel={release}
      >
        <Bars placed={placed} lanes={lanes} range={range} />
        {chosen && (
          <div
            class="outline"
            style={{ ...across(rangeOf(chosen), range), top: share(chosen.lane / lanes), height: share(1 / lanes) }}
          />
        )}
        {dragged && <div class="dragged" style={across(dragged, range)} />}
      </div>
      <TimeAxis timeline={timeline} range={range} />
      <div class="bar pointed">
        {chosen ? (
          <div class="marks">
            <a class="cut" href={linkTo("episode", { run: run.key, id: chosen.id })}>
              {chosen.id}
            </a>
            <Score value={chosen.reward} />
            <StopBadge stop={chosen.stop} fault={null} />
            <TimeSpent traces={[chosen]} />
          </div>
        ) : (
          <p class="quiet">Point at an episode to see its times, and click to open it. Drag to zoom.</p>
        )}
        {zoom && (
          <button type="button" onClick={() => setZoom(undefined)}>
            Zoom out
          </button>
        )}
      </div>
    </section>
  )
}
