/** The part of the host that one bubblewrapped command sees: the system and what it needs, read-only, less the answers. */
import {
  coversFor,
  exists,
  isFolder,
  isTooWide,
  isWithin,
  linkTarget,
  outermost,
  realPath,
  secretsAmong,
} from "./host-paths.ts"

/** Not all of /etc: when Tiltyard runs as root, so do the sandbox's commands, as far as reading goes. */
const ETC = `alternatives ld.so.cache ld.so.conf ld.so.conf.d passwd group nsswitch.conf hosts resolv.conf localtime
  os-release mime.types protocols services fonts ssl/certs ssl/openssl.cnf pki/tls/certs pki/ca-trust ca-certificates`

const SYSTEM = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"],
  ...ETC.split(/\s+/).map((name) => `/etc/${name}`),
]
const KERNEL = ["/proc", "/dev", "/sys"]

export interface View {
  readonly needs: ReadonlyArray<string>
  /** What the task itself asks for, however wide. */
  readonly mounts: ReadonlyArray<string>
  readonly hidden: ReadonlyArray<string>
}

/** bubblewrap's arguments for it. */
export function hostView({ needs, mounts, hidden }: View): Array<string> {
  const wanted = [
    ...needs.filter((path) => !isTooWide(path) && !KERNEL.some((root) => isWithin(path, root))),
    ...mounts,
  ]
  const all = [...new Set([...SYSTEM, ...wanted])].filter(exists)
  const shown = outermost([...all, ...all.map(realPath)])
  const links = new Set(shown.filter(linkTarget))
  const covers = coversFor(
    shown.filter((path) => !links.has(path)),
    secretsAmong(wanted, hidden),
  )
  return [
    // A program finds its own files by where its link leads.
    ...shown.flatMap((path) => (links.has(path) ? ["--symlink", realPath(path), path] : ["--ro-bind", path, path])),
    ...covers.flatMap((path) => (isFolder(path) ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path])),
  ]
}
