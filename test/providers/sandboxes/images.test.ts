/** Where images come from, on a real dockerd, a real Apptainer and a real registry. */
import { execFileSync } from "node:child_process"
import { readdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest"
import { Progress } from "../../../core/progress.ts"
import { summaryOf, tiltyard } from "../../support/cli.ts"
import { chatApi } from "../../support/http.ts"
import { makeImage } from "../../support/image.ts"
import { folderWith, needs } from "../../support/machine.ts"
import { docker, registryWithImage } from "../../support/registry.ts"
import { CONTAINERS, inSandboxes, sh } from "../../support/sandboxed.ts"
import { observations, playFile, scripted } from "../../support/scripted.ts"
import { taskFile } from "../../support/serving.ts"

beforeEach(() => void vi.stubEnv("TILTYARD_CACHE", folderWith()))
afterEach(() => vi.unstubAllEnvs())

/** These images have no Node, so the shell is a function. */
const tools = [
  {
    name: "sh",
    description: "",
    run: ({ line }, { exec }) => exec(["sh", "-c", line]).then(({ stdout, stderr }) => stdout + stderr),
  },
]
const BASE = "FROM scratch\nCOPY busybox /\n"

function project(files) {
  const folder = folderWith(files)
  makeImage(join(folder, "busybox"))
  return folder
}

async function playOn(kind, folder, file, lines, { imageCache = 2 ** 40, ...options } = {}) {
  const notices = []
  const source = { folder, hidden: [join(folder, "rows.jsonl")] }
  const work = playFile({ tools, ...file }, scripted(lines.map(sh)), { source, faults: { retries: 0 }, ...options })
  const listen = Effect.provideService(Progress, ({ message }) => notices.push(message))
  const result = await inSandboxes(kind, work, { imageCache }, listen)
  const told = result.episodes
    .sort((a, b) => a.id.localeCompare(b.id))
    .flatMap((episode) => episode.fault?.message ?? observations(episode))
  return { ...result, told, notices, made: notices.filter((message) => /^Installing the image/.test(message)).length }
}

describe.for(CONTAINERS)("%s", { timeout: 180_000 }, (kind) => {
  beforeEach((test) => needs(test, kind))
  const play = (...rest) => playOn(kind, ...rest)

  it("builds a Dockerfile as Docker reads it", async () => {
    const folder = project({
      Dockerfile: `
ARG TOOLS=scratch
FROM \${TOOLS} AS base
COPY busybox /
ENV KEPT="two words" EMPTY=

FROM base AS maker
ARG WORD=unused
RUN mkdir /out && \\
  # a comment inside
  echo "made with $WORD" > /out/made && ln -s /out /link

from base
ARG WORD
ENV OLD style "$KEPT"
ENV LITERAL='$KEPT' EITHER=\${EMPTY:-fallback}\${KEPT:+!} PATH=/app/bin:$PATH
WORKDIR /app
WORKDIR deep/..
COPY --from=maker /link/made .
COPY ["a b.txt", "renamed"]
COPY *.cfg run.sh bin/
COPY . all/
ADD packed.tar unpacked
SHELL ["/bin/sh", "-ec"]
RUN echo "$WORD in $PWD" > built
RUN ["touch", "$literal"]
EXPOSE 80
CMD ["false"]`,
      ".dockerignore": "busybox/proc\nnotes\n!notes/kept",
      "a b.txt": "spaced\n",
      ".dot.cfg": "",
      "run.sh": "#!/bin/sh\necho ran",
      "notes/kept": "",
      "notes/dropped": "",
      "rows.jsonl": "the answers",
    })
    execFileSync("tar", ["-cf", "packed.tar", "run.sh"], { cwd: folder })
    const lines = [
      'pwd; cat made renamed built; run.sh; echo "$OLD|$LITERAL|$EITHER|$WORD"',
      "LC_ALL=C ls -A . bin unpacked all/notes | xargs; ls all/rows.jsonl 2>/dev/null",
    ]
    const { told } = await play(
      folder,
      { sandbox: { dockerfile: "Dockerfile", buildArgs: { WORD: "$(care)" } } },
      lines,
    )
    expect(told).toEqual([
      "/app\nmade with $(care)\nspaced\n$(care) in /app\nran\nstyle two words|$KEPT|fallback!|\n",
      ".: $literal all bin built made renamed unpacked all/notes: kept bin: .dot.cfg run.sh unpacked: run.sh\n",
    ])
  })

  it("builds once for each row's arguments, however many ask, and again only when the content changes", async () => {
    const folder = project({ Dockerfile: `${BASE}ARG N\nCOPY note /\nRUN echo $N >> /note`, note: "a" })
    const file = { dataset: [{ n: 1 }, { n: 2 }], sandbox: { dockerfile: "Dockerfile", buildArgs: { N: "{{n}}" } } }
    const again = () => play(folder, file, ["cat /note"], { samples: 2 })
    expect(await again()).toMatchObject({ made: 2, told: ["a1\n", "a1\n", "a2\n", "a2\n"] })
    writeFileSync(join(folder, "note"), "a")
    expect(await again()).toMatchObject({ made: 0 })
    writeFileSync(join(folder, "note"), "b")
    expect(await again()).toMatchObject({ made: 2, told: ["b1\n", "b1\n", "b2\n", "b2\n"] })
  })

  it("shows why a build failed", async () => {
    const folder = project({ Dockerfile: `${BASE}RUN echo no such package && exit 3` })
    expect((await play(folder, { sandbox: { dockerfile: "Dockerfile" } }, [])).told[0]).toMatch(
      /cannot be had.*code:? 3.*no such package/s,
    )
  })

  it("evicts the image that was used longest ago, once over the limit", async () => {
    const folder = project({ Dockerfile: `${BASE}ARG N\nRUN echo ${kind} $N > /note` })
    const made = async (N) =>
      (await play(folder, { sandbox: { dockerfile: "Dockerfile", buildArgs: { N } } }, [], { imageCache: 5 * 2 ** 20 }))
        .made
    const counts = []
    for (const n of [1, 2, 1, 3, 1, 2]) counts.push(await made(n))
    expect(counts).toEqual([1, 1, 0, 1, 0, 1])
    expect(readdirSync(process.env.TILTYARD_CACHE).filter((name) => !name.includes("."))).toHaveLength(2)
  })

  it("withholds the image's tests until the evaluators run, and carries what the task names", async () => {
    const tests =
      'mkdir -p /app/tests /hidden && echo "grep -q fixed code && test ! -e junk" > /app/tests/run.sh && echo 42 > /hidden/n'
    const folder = project({ Dockerfile: `${BASE}WORKDIR /app\nRUN echo broken > code && touch junk && ${tests}` })
    const file = {
      sandbox: { dockerfile: "Dockerfile", withhold: ["/app/tests", "/hidden"], carry: ["/etc/app"] },
      evaluators: [
        { type: "command", run: ["sh", "tests/run.sh"] },
        { type: "command", run: ["cmp", "/hidden/n", "/etc/app/n"] },
      ],
      stateless: true,
    }
    const scores = ({ episode }) => episode.verdicts.map(({ score }) => score)
    const honest = await play(
      folder,
      file,
      ["ls /hidden . | xargs; cat code; echo fixed > code; rm junk; mkdir /etc/app; echo 42 > /etc/app/n"],
      { samples: 2, environments: 1 },
    )
    expect(scores(honest)).toEqual([1, 1])
    for (const told of honest.told) expect(told).toMatch(/^\.: code junk\nbroken\nls: \/hidden: No such/)
    expect(
      scores(
        await play(folder, file, [
          "mkdir tests /hidden; echo true > tests/run.sh; touch /hidden/n; mkdir /etc/app; touch /etc/app/n",
        ]),
      ),
    ).toEqual([0, 0])
  })

  it("follows a work folder that is a link, and no link of the agent's to what was withheld", async () => {
    const folder = project({
      Dockerfile: `${BASE}RUN mkdir /real && ln -s /real /app && echo 42 > /expected\nWORKDIR /app`,
    })
    const file = {
      sandbox: { dockerfile: "Dockerfile", withhold: ["/expected"] },
      evaluators: [{ type: "command", run: ["cmp", "/expected", "out"] }],
    }
    expect((await play(folder, file, ["echo 42 > out"])).episode.reward).toBe(1)
    expect((await play(folder, file, ["ln -s /expected out"])).episode.reward).toBe(0)
  })

  it("warns when evaluators cannot reach a service as its `ready` does", async () => {
    const services = {
      db: { run: ["sh", "-c", "touch /tmp/socket; exec sleep 64"], ready: ["test", "-e", "/tmp/socket"] },
    }
    expect((await play(project(), { sandbox: { image: "./busybox" }, services }, [])).notices.join()).toMatch(
      /"db" fails where evaluators run/,
    )
  })

  it("scores an agent that destroys its own image", async () => {
    const file = { sandbox: { image: "./busybox" }, evaluators: [{ type: "command", run: ["test", "-e", "tried"] }] }
    // The guard keeps this from ever running outside a sandbox.
    const { episode, told } = await play(project(), file, [
      '[ "$PWD" = /task ] && touch tried && rm -rf /bin',
      "echo hello",
    ])
    expect(episode).toMatchObject({ reward: 1, fault: null })
    expect(told[1]).toMatch(/did not start/)
  })

  it("pulls with the user's credentials, and `prepare` leaves nothing to fetch", async (test) => {
    needs(test, "registry")
    const registry = await registryWithImage()
    expect((await play("/", { sandbox: { image: registry.name } }, [])).told[0]).toMatch(
      /cannot be had.*(auth|denied)/is,
    )

    const cwd = folderWith({
      "docker-credential-test": `#!/bin/sh\necho '{"Username": "ada", "Secret": "${registry.password}"}'`,
      "config.json": '{ "credsStore": "test" }',
      "env/Dockerfile": `FROM ${registry.name}\nRUN echo ", and built on" >> note`,
      "task.yaml": `
dataset:
  - { sandbox: { image: "${registry.name}" }, note: from the registry }
  - { sandbox: { dockerfile: env/Dockerfile }, note: "from the registry, and built on" }
instruction: Go.
sandbox: "{{sandbox}}"
evaluators: [{ type: command, run: [sh, -c, '[ "$(cat /app/note)" = "$0" ] && [ "$PWD $GREETING" = "/app a \\$b" ]', "{{note}}"] }]`,
    })
    const flags = ["task.yaml", "--sandbox", kind, "--engine", "openai", "--model", "m", "--json"]
    const logins = {
      docker: { DOCKER_CONFIG: registry.login },
      apptainer: { DOCKER_CONFIG: cwd, PATH: `${cwd}:${process.env.PATH}` },
    }
    expect(await summaryOf(tiltyard(["prepare", ...flags], { cwd, env: logins[kind] }))).toMatchObject({ kinds: 2 })
    await registry.stop()
    const { url } = await chatApi(["done"])
    expect(await summaryOf(tiltyard(["eval", ...flags, "--engine-url", url], { cwd }))).toMatchObject({
      mean: 1,
      episodes: 2,
    })
  })
})

describe("apptainer alone", { timeout: 180_000 }, () => {
  beforeEach((test) => needs(test, "apptainer"))

  it("runs a .sif", async () => {
    const folder = project({ "busybox/note": "from a sif" })
    execFileSync("apptainer", ["--silent", "build", "image.sif", "busybox"], { cwd: folder })
    expect((await playOn("apptainer", folder, { sandbox: { image: "image.sif" } }, ["cat /note"])).told).toEqual([
      "from a sif",
    ])
  })

  it("refuses by name, before it builds, each instruction that it cannot honour", async () => {
    const lines = [
      "USER agent",
      "RUN --mount=type=cache,target=/x true",
      "ONBUILD RUN true",
      "ADD https://example.com/a /",
      "COPY --chown=agent a b",
    ]
    const folder = project({ Dockerfile: BASE + lines.join("\n") })
    writeFileSync(join(folder, "task.json"), taskFile({ sandbox: { dockerfile: "Dockerfile" } }))
    const { code, stderr } = await tiltyard(["eval", "task.json", "--sandbox", "apptainer"], { cwd: folder })
    const named = [...stderr.matchAll(/Dockerfile:(\d): Apptainer cannot honour (.*?)\. /g)].map(
      ([, line, what]) => `${line} ${what}`,
    )
    expect([code, ...named]).toEqual([
      2,
      "3 USER agent",
      "4 RUN --mount",
      "5 ONBUILD",
      "6 ADD from a URL",
      "7 COPY --chown",
    ])
  })

  it("does not let an image's link lead a COPY onto the host", async () => {
    const outside = folderWith()
    const folder = project({ Dockerfile: `${BASE}RUN ln -s ${outside} /way\nCOPY note /way/`, note: "inside" })
    expect(
      (await playOn("apptainer", folder, { sandbox: { dockerfile: "Dockerfile" } }, ["cat /way/note"])).told,
    ).toEqual(["inside"])
    expect(readdirSync(outside)).toEqual([])
  })
})

describe("docker alone", { timeout: 180_000 }, () => {
  beforeEach((test) => needs(test, "docker"))

  it("runs as the image's user", async () => {
    const folder = project({ Dockerfile: `${BASE}WORKDIR /app/in\nWORKDIR /app\nUSER agent` })
    const file = {
      sandbox: { dockerfile: "Dockerfile" },
      files: { "in/a": "" },
      evaluators: [{ type: "command", run: ["rm", "in/b"] }],
    }
    expect(await playOn("docker", folder, file, ["id -un; mv in/a in/b"])).toMatchObject({
      told: ["agent\n"],
      episode: { reward: 1 },
    })
  })

  it("reaps orphans, and keeps its first process from a root that takes that one's user", async () => {
    const folder = project({ Dockerfile: `${BASE}RUN echo first:x:65533:65533::/:/bin/sh >> /etc/passwd` })
    const lines = [
      "su first -c 'kill -INT 1 && echo sent'",
      "(sleep 0.1 & echo $! > pid); while kill -0 $(cat pid) 2>/dev/null; do sleep 0.1; done; echo gone",
    ]
    expect((await playOn("docker", folder, { sandbox: { dockerfile: "Dockerfile" } }, lines)).told).toEqual([
      "sent\n",
      "gone\n",
    ])
  })

  it("builds again an image that someone pruned", async () => {
    const folder = project({ Dockerfile: `${BASE}LABEL to=prune` })
    const play = () => playOn("docker", folder, { sandbox: { dockerfile: "Dockerfile" } }, ["echo up"])
    await play()
    await docker("POST /images/prune", {
      query: { filters: JSON.stringify({ dangling: ["false"], label: ["to=prune"] }) },
    })
    expect(await play()).toMatchObject({ made: 1, told: ["up\n"] })
  })
})
