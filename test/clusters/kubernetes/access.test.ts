/** Each way to log in, against the real API server. */
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { parseAllDocuments } from "yaml"
import { PERMISSIONS } from "../../../providers/sandboxes/kubernetes/namespace.ts"
import { summaryOf, tiltyard } from "../../support/cli.ts"
import { kubeconfig, kubectl } from "../../support/clusters/kubectl.ts"
import { heldRun, inCluster, SLOWLY } from "../../support/clusters/watching.ts"
import { folderWith, root } from "../../support/machine.ts"

async function doctor(folder, runtime) {
  const env = { KUBECONFIG: join(folder, "config") }
  return (await summaryOf(tiltyard(["doctor", "--sandbox", "kubernetes", "--json"], { env, runtime }))).sandboxes[0]
}

const tokenOf = async (account, namespace) => (await kubectl(["create", "token", account, "-n", namespace])).trim()

it("the shipped role has what is checked for and no more, and an account without it is told what it lacks", async () => {
  const shipped = parseAllDocuments(readFileSync(join(root, "deploy/rbac.yaml"), "utf8")).map((each) => each.toJS())
  expect(shipped.find(({ kind }) => kind === "Role").rules).toEqual(
    PERMISSIONS.map(({ group, resource, verbs, name }) => ({
      ...{ apiGroups: [group], resources: [resource], verbs },
      resourceNames: name && [name],
    })),
  )
  const { problem } = await doctor(folderWith({ config: kubeconfig({ token: await tokenOf("default", "tiltyard") }) }))
  expect(problem).toMatch(/may not create pods, get pods, .* Apply deploy\/rbac.yaml/)
})

it("takes a client certificate on each runtime, and no server that the authority did not sign", async () => {
  const folder = folderWith({ config: kubeconfig({ "client-certificate": "crt", "client-key": "key" }) })
  const [ca, caKey] = ["crt", "key"].map((kind) => join(process.env.TEST_CLUSTER_FOLDER, `clients.${kind}`))
  const make =
    "req -x509 -newkey rsa:2048 -nodes -subj /CN=system:serviceaccount:tiltyard:tiltyard -keyout key -out crt"
  execFileSync("openssl", [...make.split(" "), "-CA", ca, "-CAkey", caKey], { cwd: folder, stdio: "pipe" })
  for (const runtime of ["node", "bun", "deno"]) expect(await doctor(folder, runtime)).toMatchObject({ works: true })

  const config = kubeconfig({ token: "secret" }, { "certificate-authority": ca })
  expect((await doctor(folderWith({ config }))).problem).toMatch(/certificate/)
})

it("asks a credential plugin again when its token is refused", async () => {
  const grant = (token) => `echo '${JSON.stringify({ kind: "ExecCredential", status: { token } })}'`
  const folder = folderWith({
    plugin: `#!/bin/sh\nif mkdir "$0-ran"; then ${grant("expired")}; else ${grant(await tokenOf("tiltyard", "tiltyard"))}; fi`,
    config: kubeconfig({ exec: { apiVersion: "client.authentication.k8s.io/v1", command: "./plugin" } }),
  })
  expect(await doctor(folder)).toMatchObject({ works: true })
})

it("`clean` takes a dead run's pods long before their deadline", async () => {
  const dead = await heldRun({ settings: { orphanSeconds: 3600 } })
  process.kill(dead.pid, "SIGKILL")
  await dead.done
  expect((await tiltyard(["clean", "--sandbox", "kubernetes"])).stdout).toMatch(
    /Removed the job tiltyard-environments\//,
  )
  await expect.poll(inCluster, SLOWLY).toEqual([])
})
