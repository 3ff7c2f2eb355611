/** Images made of this machine's own files, since no registry is assumed. */
import { execFileSync, spawnSync } from "node:child_process"
import { chmodSync, cpSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { which } from "../../providers/sandboxes/host-paths.ts"

export const findBusybox = (): string | undefined => which("busybox")

/** Copies a program or a folder to `to` in the image, and the libraries that it needs to their own paths. */
export function addToImage(root: string, path: string, to = path): void {
  cpSync(realpathSync(path), join(root, to), { recursive: true })
  const needs = spawnSync("ldd", [path], { encoding: "utf8" }).stdout.match(/\/\S+(?= \()/g) ?? []
  for (const library of needs) cpSync(realpathSync(library), join(root, library))
}

/** BusyBox alone, with the users root, agent and postgres. */
export function makeImage(root: string): string {
  const busybox = findBusybox() ?? "busybox"
  for (const folder of ["etc", "tmp", "root", "dev", "proc", "var/tmp"])
    mkdirSync(join(root, folder), { recursive: true })
  chmodSync(join(root, "tmp"), 0o1777)
  addToImage(root, busybox, "/bin/busybox")
  for (const name of execFileSync(busybox, ["--list"], { encoding: "utf8" }).split("\n")) {
    if (name !== "" && name !== "busybox") symlinkSync("busybox", join(root, "bin", name))
  }
  mkdirSync(join(root, "usr/bin"), { recursive: true })
  symlinkSync("/bin/env", join(root, "usr/bin/env"))
  const users = Object.entries({ root: 0, agent: 1000, postgres: 101 })
  writeFileSync(
    join(root, "etc/passwd"),
    users.map(([name, id]) => `${name}:x:${id}:${id}::/${id ? "tmp" : "root"}:/bin/sh\n`).join(""),
  )
  writeFileSync(join(root, "etc/group"), users.map(([name, id]) => `${name}:x:${id}:\n`).join(""))
  return root
}

export function makeNodeImage(root: string, node: string): string {
  addToImage(makeImage(root), node, "/usr/local/bin/node")
  return root
}

/** BusyBox, and the system's Python with its library. */
export function makePythonImage(root: string): string {
  const python = "/usr/bin/python3"
  const ask = (module: string) =>
    execFileSync(python, ["-c", `import ${module} as m; print(m.__file__, end='')`], { encoding: "utf8" })
  const library = dirname(ask("os"))
  chmodSync(makeImage(root), 0o755)
  // With the times kept, bytecode stays valid.
  const copying = { recursive: true, preserveTimestamps: true, filter: (path: string) => !/config-|test/.test(path) }
  cpSync(library, join(root, library), copying)
  for (const file of [python, ask("_ctypes")]) addToImage(root, file)
  return root
}
