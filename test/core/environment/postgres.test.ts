/** Eight episodes at once, each with a real PostgreSQL of its own behind a real MCP server. */
import { readdirSync } from "node:fs"
import { join } from "node:path"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { addToImage, makeNodeImage } from "../../support/image.ts"
import { folderWith, needs } from "../../support/machine.ts"
import { CONTAINERS, KINDS, playIn, sh } from "../../support/sandboxed.ts"
import { observations } from "../../support/scripted.ts"

const EPISODES = 8

function imageWith(home) {
  const root = makeNodeImage(join(folderWith(), "root"), process.execPath)
  const programs = ["initdb", "postgres", "psql", "pg_isready"].map((name) => `bin/${name}`)
  for (const path of [...programs, "lib/plpgsql.so", "lib/dict_snowball.so"]) addToImage(root, join(home, path))
  for (const folder of [home.replace("/lib/", "/share/"), "/usr/share/zoneinfo/UTC"]) addToImage(root, folder)
  return root
}

it.for(KINDS)("in %s, each sees only its own rows", { timeout: 600_000 }, async (kind, test) => {
  needs(test, kind, "postgres")
  const home = join("/usr/lib/postgresql", readdirSync("/usr/lib/postgresql").sort().at(-1))
  const psql = (sql) => [`${home}/bin/psql`, "-h", "127.0.0.1", "-p", "{{PORT}}", "-U", "postgres", "-qtAc", sql]
  const begin = `data=\${TMPDIR:-/tmp}/data; "$0/initdb" -D "$data" -U postgres -A trust --no-sync --locale=C &&
    exec "$0/postgres" -D "$data" -p "$1" -k "" -h 127.0.0.1 -F`
  const file = {
    dataset: Array.from({ length: EPISODES }, (_, n) => ({ name: `episode${n}` })),
    instruction: "You are {{name}}.",
    services: {
      db: { run: ["sh", "-c", begin, `${home}/bin`, "{{PORT}}"], ready: psql("select 1"), user: "postgres" },
    },
    hooks: {
      prepare: [{ run: psql("create table guests (name text)") }, { run: ["sh", "-c", "echo $0 > port", "{{PORT}}"] }],
    },
    evaluators: [
      { type: "command", run: ["sh", "-c", '[ "$("$@")" = "$0" ]', "{{name}}", ...psql("select name from guests")] },
    ],
    limits: { startSeconds: 300 },
  }
  const query = (sql) => sh(`${psql(`"${sql}"`).join(" ").replace("{{PORT}}", "$(cat port)")}`)

  // Nobody reads until everybody has written.
  const allWrote = Deferred.makeUnsafe()
  let wrote = 0
  function script(turn, text) {
    if (turn === 0) return query(`insert into guests values ('${/episode\d/.exec(text)[0]}')`)
    if (turn === 1 && ++wrote === EPISODES) Deferred.doneUnsafe(allWrote, Effect.void)
    return turn === 1 ? Effect.as(Deferred.await(allWrote), query("select name from guests")) : "done"
  }
  const settings = CONTAINERS.includes(kind) ? { image: imageWith(home) } : {}
  const { episodes } = await playIn(kind, file, script, {
    environments: EPISODES,
    settings,
    faults: { retries: 0, window: 4 },
  })
  expect(episodes.map(({ fault }) => fault)).toEqual(Array(EPISODES).fill(null))
  for (const episode of episodes) {
    expect([episode.reward, ...observations(episode)]).toEqual([1, "", `episode${episode.task.at(-1)}\n`])
  }
})
