import { resolve } from "node:path"
import type { SandboxRequest } from "../../../core/environment/sandbox.ts"
import { coversFor, isFolder, secretsAmong } from "../host-paths.ts"

interface Mount {
  readonly path: string
  readonly isFolder: boolean
  /** It lies inside an earlier mount and holds answers, so something empty goes over it. */
  readonly covered: boolean
}

/** The host's paths that a container is shown, read-only, each at its own path. */
export function mountsOf({ folder, mounts = [], hidden }: SandboxRequest): Array<Mount> {
  const shown = mounts.map((path) => resolve(folder, path))
  const secrets = secretsAmong(
    shown,
    hidden.map((path) => resolve(folder, path)),
  )
  return [...shown, ...coversFor(shown, secrets)].map((path, at) => ({
    path,
    isFolder: isFolder(path),
    covered: at >= shown.length,
  }))
}
