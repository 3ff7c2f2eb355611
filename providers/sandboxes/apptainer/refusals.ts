/** What a Dockerfile may ask for that a build with no Docker and one user cannot do. */
import { readFileSync } from "node:fs"
import { type Instruction, parseDockerfile } from "../containers/dockerfile.ts"

/** Each instruction that is honoured, with its flags that are. Those from CMD on change nothing under Docker either. */
const HONOURED: Readonly<Record<string, ReadonlyArray<string>>> = {
  ...{ FROM: [], ARG: [], ENV: [], WORKDIR: [], SHELL: [], RUN: [], USER: [] },
  ...{ COPY: ["from", "chmod", "chown", "link"], ADD: ["chmod", "chown", "link"] },
  ...{ CMD: [], ENTRYPOINT: [], EXPOSE: [], LABEL: [], MAINTAINER: [], STOPSIGNAL: [], VOLUME: [] },
  HEALTHCHECK: ["interval", "timeout", "start-period", "start-interval", "retries"],
}

const isRoot = (user: string): boolean => /^(root|0)(:(root|0))?$/.test(user.trim())

function refusalOf({ keyword, flags, text }: Instruction): string | undefined {
  const known = Object.hasOwn(HONOURED, keyword) ? HONOURED[keyword] : undefined
  if (!known) return keyword
  const flag = Object.keys(flags).find(
    (name) => !known.includes(name) || (name === "chown" && !isRoot(flags.chown ?? "")),
  )
  if (flag) return `${keyword} --${flag}`
  if (flags.chmod !== undefined && !/^[0-7]+$/.test(flags.chmod)) return `${keyword} --chmod in letters`
  if (text.includes("\n")) return `${keyword} with a here-document`
  if (keyword === "USER" && !isRoot(text)) return `USER ${text}`
  if (keyword === "ADD" && /(^|[\s"])(https?:\/\/|git@)/.test(text)) return "ADD from a URL"
  const form = /\$\{\w+(?!\w|\}|:?[-+])[^}]*\}/.exec(
    ["RUN", "CMD", "ENTRYPOINT", "HEALTHCHECK"].includes(keyword) ? "" : text,
  )
  return form ? `${keyword} with ${form[0]}` : undefined
}

/** A line for each such instruction of `file`. */
export const refusals = (file: string): Array<string> =>
  parseDockerfile(readFileSync(file, "utf8")).flatMap((instruction) => {
    const what = refusalOf(instruction)
    return what
      ? [
          `${file}:${instruction.line}: Apptainer cannot honour ${what}. Build the image with Docker, and name it as sandbox.image.`,
        ]
      : []
  })
