/** The shipped manifests, on in-cluster credentials. No image can be built here, so a pod mounts the checkout. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { parseAllDocuments } from "yaml"
import { IMAGES } from "../../support/clusters/images.ts"
import { kubectl } from "../../support/clusters/kubectl.ts"
import { inCluster, KIND, SLOWLY } from "../../support/clusters/watching.ts"
import { root } from "../../support/machine.ts"
import { shellServerFile } from "../../support/sandboxed.ts"
import { mcpClient } from "../../support/serving.ts"

const TOKEN = "a-token-for-this-test-alone"
const inOwn = (args, input) => kubectl([...args, "-n", "tiltyard"], input)

/** Gives the address of its pod. */
async function deploy(name, more = []) {
  const items = parseAllDocuments(readFileSync(join(root, `deploy/${name}.yaml`), "utf8")).map((each) => each.toJS())
  const { spec } = items.find(({ kind }) => kind === "Deployment").spec.template
  const [container] = spec.containers
  spec.volumes.push({ name: "checkout", hostPath: { path: root } })
  container.volumeMounts.push({ name: "checkout", mountPath: "/checkout", readOnly: true })
  container.env.push({ name: "HOME", value: "/tmp" })
  container.args.push("--image", IMAGES.root)
  Object.assign(container, { image: IMAGES.root, command: ["node", "/checkout/runtimes/cli/tiltyard.ts"] })
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "tiltyard" }, stringData: { token: TOKEN } }
  const list = { apiVersion: "v1", kind: "List", items: [secret, ...more, ...items] }
  await inOwn(["apply", "-f", "-"], list)
  onTestFinished(async () => {
    await inOwn(["delete", "--cascade=foreground", "-f", "-"], list)
    await expect.poll(inCluster, SLOWLY).toEqual([])
  })
  const isReady = await inOwn([
    "wait",
    "--for=condition=Available",
    "--timeout=120s",
    `deployment/tiltyard-${name}`,
  ]).catch(() => "")
  expect(isReady, await inOwn(["logs", `deployment/tiltyard-${name}`])).toBeTruthy()
  const address = await inOwn(["get", "pods", "-l", `app=tiltyard-${name}`, "-o", "jsonpath={.items[0].status.podIP}"])
  return `http://${address}:${container.ports[0].containerPort}`
}

const asking = (url, body) => fetch(url, { method: "POST", body: JSON.stringify(body) })

it.runIf(KIND === "kubernetes")("`tools` keeps a shell in a pod", async () => {
  const url = await deploy("tools")
  const act = (line, at = `${url}/token/${TOKEN}`) =>
    asking(`${at}/get_observation`, { trajectory_ids: ["a"], actions: [`<bash>${line}</bash>`] })
  expect((await act("true", url)).status).toBe(401)
  await act("kept=42")
  expect(await (await act("echo $kept $(hostname)")).text()).toContain("42 sandbox")
})

it.runIf(KIND === "kubernetes")("`serve` lends a pod to an MCP client", async () => {
  const task = { instruction: "Go.", mcpServers: { shell: { command: "node", args: ["server.mjs"] } } }
  const data = {
    "task.yaml": JSON.stringify({ ...task, evaluators: [{ type: "answer", equals: "needle" }] }),
    "server.mjs": readFileSync(shellServerFile, "utf8"),
  }
  const url = await deploy("serve", [
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "tiltyard-tasks" }, data },
  ])
  const { servers } = await (await asking(`${url}/token/${TOKEN}/leases`, {})).json()
  const { say } = await mcpClient(servers.shell.url)
  expect(await say("sh", { line: "hostname; grep -rl needle /.tiltyard; true" })).toBe("sandbox\n")
})
