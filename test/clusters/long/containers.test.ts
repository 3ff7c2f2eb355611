/** A node's own Docker or Apptainer, with scripts that the node does not have. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { expect, it, onTestFinished, vi } from "vitest"
import { loadTasks } from "../../../tasks/load.ts"
import { startNode } from "../../support/clusters/ray.ts"
import { KIND } from "../../support/clusters/watching.ts"
import { startDocker } from "../../support/daemon.ts"
import { makeNodeImage } from "../../support/image.ts"
import { folderWith, needs } from "../../support/machine.ts"
import { inSandboxes, sh, shellServerFile } from "../../support/sandboxed.ts"
import { observations, playTasks, scripted } from "../../support/scripted.ts"

const SHARED = process.env.TEST_CLUSTER_FOLDER

it.runIf(KIND === "ray")("runs an image under each", async (test) => {
  needs(test, "dockerd", "apptainerProgram")
  const image = makeNodeImage(join(folderWith({}, SHARED), "root"), process.execPath)
  vi.stubEnv("TMPDIR", SHARED)
  const docker = await startDocker().finally(() => vi.unstubAllEnvs())
  onTestFinished(docker.stop)
  const before = `export DOCKER_HOST=${docker.address} TILTYARD_CACHE=${folderWith({}, SHARED)}`
  onTestFinished((await startNode(7, { before, flags: `--resources '{"containers": 1}'` })).stop)
  const folder = folderWith({
    "server.mjs": readFileSync(shellServerFile),
    "check.sh": "grep -qx needle out && test -e /bin/cmp",
    "task.yaml": `
instruction: Go.
sandbox: { image: ${image}, withhold: [/bin/cmp] }
mcpServers: { shell: { command: node, args: [server.mjs] } }
evaluators: [{ type: command, run: [sh, "{{taskdir}}/check.sh"] }]`,
  })
  const engine = scripted([sh("ls /bin | grep -x -e busybox -e cmp; find /.tiltyard -name '*.sh'; echo needle > out")])
  const work = Effect.flatMap(loadTasks(join(folder, "task.yaml")), ({ tasks }) => playTasks(tasks, engine))
  for (const sandbox of ["docker", "apptainer"]) {
    const { episode } = await inSandboxes("ray", work, { ray: { sandbox, resources: { containers: 1 } } })
    expect([episode.fault, episode.reward, ...observations(episode)], sandbox).toEqual([null, 1, "busybox\n"])
  }
})
