/** Secrets are taken out of any text that could reach the model, a run's folder or a log. */
import type { Spec } from "./schema.ts"

const SECRET_NAME = /key|token|secret|passw|auth|credential|cookie/i
/** Anything shorter would also match ordinary text. */
const SHORTEST = 6

export type Redact = (text: string) => string

/** Covers every `${VARIABLE}` that the task read, and any variable or header that is named like a secret. */
export function redactor(spec: Spec, variables: ReadonlyMap<string, string>): Redact {
  const pasted = [...Object.values(spec.mcpServers), ...Object.values(spec.services)]
    .flatMap((server) => Object.entries(server.env ?? ("headers" in server ? server.headers : {})))
    .filter(([name]) => SECRET_NAME.test(name))
    .map(([, value]) => value.replace(/^(Bearer|Basic) /i, ""))
  const secrets = [...variables.values(), ...pasted]
    .filter((secret) => secret.length >= SHORTEST)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret)])
    .sort((a, b) => b.length - a.length)
  return (text) => secrets.reduce((rest, secret) => rest.replaceAll(secret, "[secret]"), text)
}
