/** Where an image comes from, and what it is made of. */
import { lstatSync, readFileSync } from "node:fs"
import { dirname, join, relative, resolve } from "node:path"
import dockerignore from "@balena/dockerignore"
import * as Effect from "effect/Effect"
import type { SandboxRequest } from "../../../core/environment/sandbox.ts"
import { attempt, exists, realPath } from "../host-paths.ts"
import { onDisk } from "../site.ts"
import { parseDockerfile } from "./dockerfile.ts"
import { digestTree, listTree } from "./trees.ts"

export interface Build {
  readonly kind: "dockerfile"
  readonly name: string
  readonly context: string
  readonly args: Readonly<Record<string, string>>
  /** Host paths that must not reach the image. */
  readonly hidden: ReadonlyArray<string>
}

/** `name` is a registry's reference, or else an absolute path. */
export type ImageSource = Build | { readonly kind: "reference" | "folder" | "sif"; readonly name: string }

/** It has Node and Python, for a task that names no image. */
export const DEFAULT_IMAGE = "node:24-bookworm"

export function imageNamed(name: string, folder: string): ImageSource {
  if (name.endsWith(".sif")) return { kind: "sif", name: resolve(folder, name) }
  if (/^[./]|\/$/.test(name)) return { kind: "folder", name: resolve(folder, name) }
  if (attempt(() => lstatSync(join(folder, name, "bin", "sh")))) return { kind: "folder", name: resolve(folder, name) }
  return { kind: "reference", name: name.replace(/^docker:\/\//, "") }
}

/** Nothing, if the task names no image. */
export function imageFor({
  image,
  dockerfile,
  context,
  buildArgs = {},
  folder,
  hidden,
}: SandboxRequest): ImageSource | undefined {
  if (dockerfile === undefined) return image === undefined ? undefined : imageNamed(image, folder)
  const name = resolve(folder, dockerfile)
  return {
    kind: "dockerfile",
    name,
    context: context === undefined ? dirname(name) : resolve(folder, context),
    args: buildArgs,
    hidden: hidden.map((path) => resolve(folder, path)),
  }
}

/** A build's instructions, and its context less what `.dockerignore` names and what holds answers. */
export const readBuild = Effect.fnUntraced(function* ({ name, context, args, hidden }: Build) {
  const text = yield* onDisk(`${name} cannot be read`, () => readFileSync(name, "utf8"))
  const rules = attempt(() => readFileSync(join(context, ".dockerignore"), "utf8")) ?? ""
  const ignored = dockerignore({ ignorecase: false }).add(rules)
  const secret = new Set(hidden.map((path) => relative(realPath(context), realPath(path))))
  // Its history holds them too.
  if ([...secret].some((path) => !path.startsWith("..") && exists(join(context, path)))) secret.add(".git")
  const file = relative(context, name)
  const isIgnored = (path: string) => !`${file}/`.startsWith(`${path}/`) && ignored.ignores(path)
  // A rule with ! can bring back a file from inside an ignored folder.
  const listed = yield* listTree(context, (path) => secret.has(path) || (!/^\s*!/m.test(rules) && isIgnored(path)))
  const tree = { folder: context, entries: listed.entries.filter(({ path }) => !isIgnored(path)) }
  const sorted = Object.entries(args).sort(([a], [b]) => a.localeCompare(b))
  return { file, tree, instructions: parseDockerfile(text), recipe: [file, sorted, yield* digestTree(tree)] }
})

export type ReadBuild = Effect.Success<ReturnType<typeof readBuild>>
