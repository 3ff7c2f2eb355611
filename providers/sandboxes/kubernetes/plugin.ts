/** Credentials from a program that a kubeconfig names, as those of EKS, GKE and AKS do. */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Semaphore from "effect/Semaphore"
import * as z from "zod"
import { describeExit } from "../../../core/environment/command.ts"
import { environmentFault } from "../../../core/errors.ts"
import { runOnHost } from "../../host/spawn.ts"

export interface Proof {
  readonly token?: string | undefined
  readonly cert?: string | undefined
  readonly key?: string | undefined
}

export const Plugin = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
})

const text = z.string().nullish()

const Granted = z.object({
  status: z.object({ token: text, clientCertificateData: text, clientKeyData: text, expirationTimestamp: text }),
})

const RENEW_EARLY_MILLIS = 60_000

/** What it grants is kept until that is about to expire, or is refused. `at` is the kubeconfig's folder. */
export const fromPlugin = Effect.fnUntraced(function* (
  { apiVersion, command, args, env }: z.output<typeof Plugin>,
  at: string,
) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const variables = {
    ...process.env,
    ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec: { interactive: false } }),
  }
  const run = runOnHost([command.includes("/") ? resolve(at, command) : command, ...(args ?? [])], variables).pipe(
    Effect.timeoutOrElse({ duration: "1 minute", orElse: () => environmentFault(`${command} gave no credentials.`) }),
    onHost,
  )
  const oneAtATime = yield* Semaphore.make(1)
  let kept: { readonly proof: Proof; readonly renews: number } | undefined
  return Effect.fnUntraced(function* (stale?: Proof) {
    if (kept && kept.proof !== stale && Date.now() < kept.renews) return kept.proof
    const result = yield* run
    // Its output is the secret, so no message quotes it.
    if (result.code !== 0) return yield* environmentFault(`${command} ${describeExit({ ...result, stdout: "" })}`)
    const { status } = yield* Effect.try({
      try: () => Granted.parse(JSON.parse(result.stdout)),
      catch: () => environmentFault(`${command} did not print an ExecCredential.`),
    })
    const [token, cert, key] = [status.token, status.clientCertificateData, status.clientKeyData].map(
      (each) => each ?? undefined,
    )
    const expires = Date.parse(status.expirationTimestamp ?? "") || Number.POSITIVE_INFINITY
    // A plugin with a cache of its own gives the same again, until just before it expires.
    kept = { proof: { token, cert, key }, renews: Math.max(expires - RENEW_EARLY_MILLIS, Date.now() + 10_000) }
    return kept.proof
  }, oneAtATime.withPermit)
})
