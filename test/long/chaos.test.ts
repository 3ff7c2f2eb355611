import { tmpdir } from "node:os"
import { expect, it } from "vitest"
import { leftBy, playInChaos } from "../support/chaos.ts"
import { needs } from "../support/machine.ts"

it.for([
  ["process", 300, false],
  ["bubblewrap", 700, false],
  ["bubblewrap", 600, true],
  ["docker", 200, false],
  ["apptainer", 200, false],
])("%s keeps its promises over %d episodes of random kills (reused: %s)", async ([kind, count, stateless], test) => {
  needs(test, kind)
  await test.annotate(JSON.stringify(await playInChaos(kind, count, stateless)))
  expect(await leftBy([process.pid], tmpdir())).toEqual([])
})
