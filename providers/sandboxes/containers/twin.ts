/** What the agent's container is denied, and what the evaluators' gets: the untouched image, with the agent's work in it. */
import * as Effect from "effect/Effect"
import { copying, refuseFullDisk } from "../files.ts"
import type { Container, FirstContainer } from "./container.ts"
import { asRoot, mustPass, OURS } from "./shell.ts"
import type { Setup } from "./workplace.ts"

const WITHHOLD = `for path; do [ -e "$path" ] || { echo "the image has no $path"; exit 1; }; rm -rf "$path" || exit; done`

const WHERE_IT_LEADS = `for path; do [ -e "$path" ] && readlink -f "$path" || echo "$path"; done`

const SET_ASIDE = `mkdir -p ${OURS}; at=0; for path; do at=$((at + 1)); mv "$path" ${OURS}/withheld-$at || exit; done`

const KEEP_ORIGINAL = `[ ! -e "$2" ] || { echo "the image already has $2"; exit 1; }
mkdir -p "$1" "\${2%/*}/" && mv "$1" "$2" && mkdir "$1"`

/** A link of the agent's could pass a withheld file off as its own work. */
const PUT_BACK = `work=$1; shift; at=0
for path; do
  at=$((at + 1)); rm -rf "$path" && mkdir -p "\${path%/*}/" && mv ${OURS}/withheld-$at "$path" || exit
  find "$work" -path "$path" -prune -o -type l -exec sh -c 'for link; do
    case $(readlink -f "$link") in "$0"/*) [ -d "$link" ] || rm "$link" ;; "$0") [ -d "$0" ] || rm "$link" ;; esac
  done' "$path" {} + 2>/dev/null
done; exit 0`

export const withholdFrom = (container: Container, paths: ReadonlyArray<string> = []) =>
  paths.length > 0 ? mustPass("sandbox.withhold", asRoot(container, WITHHOLD, paths)) : Effect.void

export const makeTwin = Effect.fnUntraced(function* (first: FirstContainer, { image, workdir, request }: Setup) {
  const { withhold = [], carry = [], original } = request
  yield* Effect.andThen(refuseFullDisk(first.passedLimit), first.check)
  const twin = yield* first.twin
  // A copy also fails when the twin is lost, which is not the agent's doing.
  const copy = (what: string, step: ReturnType<typeof asRoot>) => Effect.tapError(copying(what, step), () => twin.check)

  const mayBeLinks = image.workdir || request.workdir || carry.length > 0
  const paths = mayBeLinks
    ? (yield* mustPass("Following links", asRoot(twin, WHERE_IT_LEADS, [workdir, ...carry]))).stdout
        .trimEnd()
        .split("\n")
    : [workdir]
  if (withhold.length > 0) yield* mustPass("sandbox.withhold", asRoot(twin, SET_ASIDE, withhold))
  if (original) yield* mustPass("sandbox.original", asRoot(twin, KEEP_ORIGINAL, [paths[0] ?? workdir, original]))
  for (const path of paths) yield* copy(`Copying ${path}`, twin.fetch(path))
  if (withhold.length > 0)
    yield* copy("Putting withheld files back", asRoot(twin, PUT_BACK, [paths[0] ?? workdir, ...withhold]))
  return twin
})
