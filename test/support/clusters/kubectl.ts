/** How tests reach their Kubernetes cluster. */
import { execFile } from "node:child_process"
import { promisify } from "node:util"

export const NAMESPACE = "tiltyard-environments"

/** The node has the API server's service address, so a pod finds it with no proxy. */
export const ADDRESS = "10.96.0.1"

export async function kubectl(args, input = "") {
  const words = ["--kubeconfig", process.env.TEST_ADMIN_KUBECONFIG, "--cache-dir", "", "-n", NAMESPACE, ...args]
  const running = promisify(execFile)("kubectl", words, { maxBuffer: 2 ** 26 })
  running.child.stdin.on("error", () => {}).end(typeof input === "string" ? input : JSON.stringify(input))
  return (await running).stdout
}

export const itemsOf = async (kinds) => JSON.parse(await kubectl(["get", kinds, "-o", "json"])).items

export const kubeconfig = (user, cluster = {}) =>
  JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace: NAMESPACE } }],
    clusters: [
      {
        name: "test",
        cluster: { server: `https://${ADDRESS}`, "certificate-authority": process.env.TEST_CLUSTER_CA, ...cluster },
      },
    ],
    users: [{ name: "test", user }],
  })
