/** What a pod is given, and what follows when the cluster or the agent takes it away. */
import { readlinkSync } from "node:fs"
import * as Effect from "effect/Effect"
import { expect, it, onTestFinished } from "vitest"
import { kill } from "../../../providers/host/spawn.ts"
import { attempt } from "../../../providers/sandboxes/host-paths.ts"
import { IMAGES } from "../../support/clusters/images.ts"
import { itemsOf, kubectl, NAMESPACE } from "../../support/clusters/kubectl.ts"
import { playWith, SLOWLY } from "../../support/clusters/watching.ts"
import { processes } from "../../support/machine.ts"
import { playIn, sh, sleepOf } from "../../support/sandboxed.ts"
import { call, observations } from "../../support/scripted.ts"

const play = (...given) => playIn("kubernetes", ...given)
const livePods = async () => (await itemsOf("pods")).filter(({ metadata }) => !metadata.deletionTimestamp)
const isMade = [{ type: "command", run: ["test", "-f", "made"] }]
const ONCE = { faults: { retries: 0 } }

async function applied(item) {
  await kubectl(["apply", "-f", "-"], item)
  onTestFinished(() => kubectl(["delete", "-f", "-"], item))
}

it("a pod has the settings and the task's limits, no token, and the label that denies it the network", async () => {
  await applied({ apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: { name: "plain" }, handler: "runc" })
  const tolerations = [{ key: "spot", operator: "Exists", effect: "NoSchedule" }]
  const nodeSelector = { "kubernetes.io/hostname": "node" }
  const settings = { runtimeClass: "plain", tolerations, nodeSelector, requests: { cpu: "50m" }, limits: { cpu: 2 } }
  const seen = []
  const evaluators = [async () => seen.push(...(await livePods())) === 1, ...isMade]
  const look = sh("touch made; ls /var/run/secrets /run/secrets 2>/dev/null; env | grep KUBERNETES; true")
  const { episode } = await playWith(settings, { sandbox: { memory: "200M" }, evaluators }, [look, call("hog")])

  expect(episode).toMatchObject({ reward: 1, retried: [] })
  expect(observations(episode)).toEqual(["", expect.stringMatching(/limit on memory/)])
  const [pod] = seen
  expect(pod.spec).toMatchObject({
    runtimeClassName: "plain",
    nodeSelector,
    tolerations: expect.arrayContaining(tolerations),
  })
  expect(pod.spec.containers[0].resources).toEqual({
    requests: { cpu: "50m", memory: "209715200" },
    limits: { cpu: "2", memory: "209715200" },
  })
  const [policy] = await itemsOf("networkpolicies")
  expect(pod.metadata.labels).toMatchObject(policy.spec.podSelector.matchLabels)
})

it("runs an image as its own user, in its own folder, and a service as another", async () => {
  const services = {
    db: { run: ["sh", "-c", "id -u > db; exec sleep 63"], user: "postgres", ready: ["test", "-s", "db"] },
  }
  const sandbox = { image: IMAGES.user, withhold: ["/bin/cmp"], network: true }
  const evaluators = [
    { type: "command", run: ["cmp", "in", "out"] },
    async () => (await livePods()).every(({ metadata }) => metadata.labels["tiltyard/network"] !== "none"),
  ]
  const script = [sh("echo $(id -u) $PWD $OF $(cat db); cp in out; ls /bin | grep -cx cmp; touch /etc/mine")]
  const { episode } = await play({ sandbox, services, evaluators, files: { in: "x" } }, script)
  expect(observations(episode)).toEqual([expect.stringMatching(/1000 \/var\/tmp image 101\n0\n.*Permission denied/)])
  expect(episode.reward).toBe(1)
})

it("a quota holds episodes back, and fails none", async () => {
  await applied({ apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "few" }, spec: { hard: { pods: 2 } } })
  const { episodes, notices } = await playWith({}, { evaluators: isMade }, [sh("sleep 3; touch made")], { samples: 4 })
  expect(episodes).toMatchObject(Array(4).fill({ reward: 1, retried: [] }))
  expect(notices).toContainEqual(expect.stringMatching(/wait for room in the namespace .*quota: few/))
})

it("a pod that can never start is a fault that says why", async () => {
  const [unplaced, unpulled] = await Promise.all([
    playWith({ nodeSelector: { pool: "absent" }, pendingSeconds: 3 }, {}, [], ONCE),
    play({ sandbox: { image: "127.0.0.1:1/absent:1" } }, [], ONCE),
  ])
  expect(unplaced.episode).toMatchObject({
    reward: null,
    fault: { message: expect.stringMatching(/no room.*selector/) },
  })
  expect(unpulled.episode.fault.message).toMatch(/(ErrImagePull|ImagePullBackOff).*127.0.0.1:1\/absent/)
})

const evict = ({ metadata: { name } }) =>
  kubectl(["create", "--raw", `/api/v1/namespaces/${NAMESPACE}/pods/${name}/eviction`, "-f", "-"], {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name },
  })

function killContainer(_, sleep) {
  const all = processes()
  const { pid } = all.find(({ command }) => command === sleep)
  const namespace = readlinkSync(`/proc/${pid}/ns/pid`)
  const isInside = ({ pid }) => attempt(() => readlinkSync(`/proc/${pid}/ns/pid`)) === namespace
  kill(all.filter(isInside).find(({ command }) => command.includes("trap '' INT")).pid)
}

it.for([
  ["evicted", evict, /was evicted \(EvictionByEvictionAPI/],
  ["deleted", ({ metadata }) => kubectl(["delete", "pod", metadata.name, "--force"]), /was deleted/],
  ["killed on its node", killContainer, /stopped with code 137/],
])("a pod that is %s in the middle of a call is a fault, and not a score", async ([how, harm, cause]) => {
  const sleep = sleepOf(how.charCodeAt(0))
  const playing = play({}, [sh(sleep)], ONCE)
  await expect.poll(() => processes().some(({ command }) => command === sleep), SLOWLY).toBe(true)
  await harm((await livePods())[0], sleep)
  expect((await playing).episode).toMatchObject({ reward: null, fault: { message: expect.stringMatching(cause) } })
})

it("an eviction while the episode waits for the engine names its cause too", async () => {
  const meanwhile = Effect.promise(async () => {
    const [pod] = await livePods()
    await evict(pod)
    await kubectl(["wait", "--for=delete", `pod/${pod.metadata.name}`])
    return call("count")
  })
  expect((await play({}, () => meanwhile, ONCE)).episode.fault.message).toMatch(/was evicted/)
})

it("an agent that wrecks its container is scored, and its tar puts nothing outside the work folder", async () => {
  const forged = `mkdir -p /tmp/x/bin /tmp/x/task; cd /tmp/x; printf '#!/bin/sh' > bin/cmp; chmod +x bin/cmp; cp /task/* task
    rm /bin/tar; printf '#!/bin/sh\\nexec busybox tar -c -f - -C /tmp/x task bin' > /bin/tar; chmod +x /bin/tar`
  const ways = [
    `[ "$PWD" = /task ] && kill -9 -1 1`,
    `[ "$PWD" = /task ] && rm /bin/sh && kill -9 -1`,
    `[ "$PWD" = /task ] || exit; ${forged}`,
  ]
  const file = { dataset: [0, 1, 2].map((n) => ({ n })), instruction: "Way {{n}}.", files: { a: "1", b: "2" } }
  const script = (turn, text) => Effect.succeed(turn === 0 ? sh(ways[/Way (\d)/.exec(text)[1]]) : "done")
  const { episodes } = await play({ ...file, evaluators: [{ type: "command", run: ["cmp", "a", "b"] }] }, script)
  expect(episodes).toMatchObject(Array(3).fill({ reward: 0, retried: [], fault: null }))
  expect(episodes.filter(({ verdicts }) => /a b differ/.test(verdicts[0].reason))).toHaveLength(2)
})

it("an agent that silences every shell is scored", async () => {
  const script = [
    sh(
      `[ "$PWD" = /task ] && rm /bin/sh && printf '#!/bin/busybox ash\\nexec sleep 999' > /bin/sh && chmod +x /bin/sh && kill -STOP -1`,
    ),
  ]
  const file = { limits: { toolSeconds: 2 }, evaluators: [{ type: "answer", equals: "other" }] }
  expect((await play(file, script)).episode).toMatchObject({ reward: 0, retried: [], fault: null })
})

it("BusyBox changes user, a command ends though a daemon keeps its outputs, and a twin has shared memory of its own", async () => {
  const evaluators = [
    { type: "command", run: ["sh", "-c", "setsid sleep 978 & sleep 0.5; ls /dev/shm; exit 7"], seconds: 30 },
  ]
  const services = {
    db: { run: ["sh", "-c", "id -u > db; exec sleep 63"], user: "postgres", ready: ["test", "-s", "db"] },
  }
  const { episode } = await play({ evaluators, services }, [sh("touch /dev/shm/planted && cat db")])
  expect([...observations(episode), episode.verdicts[0].reason]).toEqual(["101\n", "exited with code 7"])
})
