/** Scripts of ours, run in a container. */
import * as Effect from "effect/Effect"
import { describeExit, runCommand } from "../../../core/environment/command.ts"
import { environmentFault } from "../../../core/errors.ts"
import { type Container, ROOT, type Start } from "./container.ts"

/** Where we keep things in a container. */
export const OURS = "/.tiltyard"

/** Enters the folder `$1`, which it makes if need be. */
export const ENTER = `{ cd "$1" 2>/dev/null || { mkdir -p "$1" && cd "$1"; }; }`

type Input = Parameters<typeof runCommand>[2]

export const runIn = (container: Pick<Container, "start">, start: Start, input?: Input) =>
  runCommand({ exec: () => container.start(start) }, { argv: start.argv }, input)

export const asRoot = (
  container: Pick<Container, "start">,
  script: string,
  args: ReadonlyArray<string>,
  input?: Input,
) => runIn(container, { argv: ["/bin/sh", "-c", script, "sh", ...args], user: ROOT }, input)

/** For a step that the agent cannot have spoilt. */
export const mustPass = (what: string, step: ReturnType<typeof asRoot>) =>
  Effect.tap(step, (result) => (result.code === 0 ? Effect.void : environmentFault(`${what} ${describeExit(result)}`)))

/** Lets users other than root write in the work folder. */
export const shareFolder = (container: Container, workdir: string) =>
  mustPass("Sharing the work folder", asRoot(container, 'mkdir -p "$1" && chmod a+rwx "$1"', [workdir]))
