/** The images that the tests' pods run. */
import { execFileSync } from "node:child_process"
import { createHash } from "node:crypto"
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { addToImage, makeImage, makeNodeImage } from "../image.ts"

/** `debian` and `user` have its shell, `tar` and `setpriv` in place of BusyBox's. */
export const IMAGES = {
  debian: "localhost/yard:debian",
  root: "localhost/yard:root",
  user: "localhost/yard:user",
  pause: "localhost/yard:pause",
}

/** In the format of `docker save`. */
export function saveImages(folder) {
  const at = (...path) => join(folder, "images", ...path)
  const layerOf = (name, root) => {
    execFileSync("tar", ["-c", "-f", at(`${name}.tar`), "-C", root, "."])
    rmSync(root, { recursive: true })
    return {
      file: `${name}.tar`,
      id: createHash("sha256")
        .update(readFileSync(at(`${name}.tar`)))
        .digest("hex"),
    }
  }
  mkdirSync(at())
  const small = layerOf("small", makeImage(join(folder, "small")))
  const withNode = layerOf("node", makeNodeImage(join(folder, "node"), process.execPath))
  const debian = join(folder, "debian")
  for (const [from, to] of Object.entries({ dash: "sh", tar: "tar", setpriv: "setpriv" }))
    addToImage(debian, `/usr/bin/${from}`, `/bin/${to}`)
  const likeDebian = [withNode, layerOf("debian", debian)]
  const manifest = [
    [IMAGES.pause, [small], { Entrypoint: ["/bin/sleep", "2000000"] }],
    [IMAGES.root, [withNode], {}],
    [IMAGES.debian, likeDebian, {}],
    [IMAGES.user, likeDebian, { User: "agent", WorkingDir: "/var/tmp", Env: ["PATH=/usr/local/bin:/bin", "OF=image"] }],
  ].map(([tag, layers, config], index) => {
    const architecture = process.arch === "x64" ? "amd64" : process.arch
    const rootfs = { type: "layers", diff_ids: layers.map(({ id }) => `sha256:${id}`) }
    writeFileSync(at(`${index}.json`), JSON.stringify({ architecture, os: "linux", config, rootfs }))
    return { Config: `${index}.json`, RepoTags: [tag], Layers: layers.map(({ file }) => file) }
  })
  writeFileSync(at("manifest.json"), JSON.stringify(manifest))
}
