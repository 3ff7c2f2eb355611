/** Runs an outside trainer to its end. It is asked to stop when its scope closes, and when Tiltyard is killed. */
import { stripVTControlCharacters } from "node:util"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { BadInput, RunFailed } from "../../core/errors.ts"
import { notify, report } from "../../core/progress.ts"
import { linesOf, runOnHost, spawn, type Variables } from "../host/spawn.ts"

/** Less than the 30 s that Slurm leaves after its SIGTERM. */
const GRACE_SECONDS = 20

/** The end of its input, which even `kill -9` brings about, is the sign to stop. */
const WATCHED = `exec 3<&0
(trap '' TERM; read -r _ <&3; kill -s TERM 0; sleep ${GRACE_SECONDS}; kill -s KILL 0) >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-`

/** A mere folder of that name, such as a checkout, has no origin. */
const HAS_PACKAGE = "import importlib.util as u, sys; sys.exit(not getattr(u.find_spec(sys.argv[1]), 'origin', None))"

export const requirePackage = Effect.fnUntraced(function* (python: string, name: string) {
  const probe = yield* Effect.option(runOnHost([python, "-c", HAS_PACKAGE, name]))
  if (probe._tag === "Some" && probe.value.code === 0) return
  const lacks = probe._tag === "Some" ? `has no package "${name}"` : "cannot be started"
  return yield* new BadInput({
    message: `--trainer ${name}: ${python} ${lacks}. Activate the trainer's environment, or name its Python with --trainer-python.`,
  })
})

/** Its output goes on as notices, each through `redact`. */
export const runProgram = Effect.fnUntraced(function* (
  name: string,
  argv: ReadonlyArray<string>,
  env: Variables,
  redact: (text: string) => string,
) {
  const program = yield* Effect.mapError(
    spawn(["/bin/sh", "-c", WATCHED, "tiltyard-trainer", ...argv], env),
    ({ message }) => new RunFailed({ message }),
  )
  const relay = Stream.runForEach(Stream.merge(linesOf(program.stdout), linesOf(program.stderr)), (line) => {
    const text = redact(stripVTControlCharacters(line))
    return text.includes("%|") ? report({ type: "detail", text: text.replace(/\|.*\|/, "") }) : notify(text)
  })
  const relaying = yield* Effect.forkScoped(relay)
  yield* Effect.addFinalizer(() => Effect.andThen(program.endInput, program.exit))
  const code = yield* program.exit
  yield* Fiber.join(relaying)
  yield* report({ type: "detail", text: "" })
  if (code !== 0) return yield* new RunFailed({ message: `${name} exited with code ${code}. Its own words are above.` })
}, Effect.scoped)
