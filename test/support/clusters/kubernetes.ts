/** A real cluster of one node, in our network namespace. It changes nothing machine-wide, and pulls no image. */
import { execFileSync, spawnSync } from "node:child_process"
import { generateKeyPairSync, randomUUID } from "node:crypto"
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { PATH, startApart } from "./apart.ts"
import { IMAGES, saveImages } from "./images.ts"
import { ADDRESS, kubeconfig, kubectl } from "./kubectl.ts"

export const PROGRAMS =
  "etcd kube-apiserver kube-scheduler kube-controller-manager kubelet kubectl containerd ctr busybox ip openssl"
export const FOLDERS = ["/sys/fs/cgroup/memory", "/usr/lib/cni"]
const DEPLOY = join(import.meta.dirname, "../../../deploy")

/** A group under our own in every controller. Gives its path, and what removes it. */
function makeCgroup(name) {
  const own = /:memory:(.*)/.exec(readFileSync("/proc/self/cgroup", "utf8"))[1]
  const path = join(own, name)
  const made = readdirSync("/sys/fs/cgroup").flatMap((controller) => {
    const top = join("/sys/fs/cgroup", controller)
    const first = mkdirSync(join(top, path), { recursive: true })
    let at = top
    for (const part of controller === "cpuset" ? path.split("/").filter(Boolean) : []) {
      for (const file of ["cpuset.cpus", "cpuset.mems"])
        if (!readFileSync(join(at, part, file), "utf8").trim())
          writeFileSync(join(at, part, file), readFileSync(join(at, file)))
      at = join(at, part)
    }
    return first ?? []
  })
  return { path, remove: () => spawnSync("find", [...made, "-depth", "-type", "d", "-exec", "rmdir", "{}", "+"]) }
}

const filesFor = (folder, cgroupRoot, token) => ({
  "tokens.csv": `${token},admin,admin,system:masters\n`,
  "accounts.key": generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({
    type: "pkcs1",
    format: "pem",
  }),
  admin: kubeconfig({ token }),
  "containerd.toml": `version = 2
root = "${folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${IMAGES.pause}"
  restrict_oom_score_adj = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "${folder}/cni" }`,
  "cni/pods.conflist": JSON.stringify({
    cniVersion: "0.4.0",
    name: "pods",
    plugins: [
      {
        type: "bridge",
        bridge: "pods",
        isDefaultGateway: true,
        ipam: { type: "host-local", subnet: "10.88.0.0/16", dataDir: "/run/cni" },
      },
    ],
  }),
  "kubelet.json": JSON.stringify({
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: "AlwaysAllow" },
    ...{ cgroupDriver: "cgroupfs", cgroupRoot, protectKernelDefaults: true, makeIPTablesUtilChains: false },
    ...{ oomScoreAdj: 0, resolvConf: "", imageGCHighThresholdPercent: 100, failSwapOn: false, podPidsLimit: 600 },
    evictionHard: { "memory.available": "1Mi" },
  }),
})

const scriptFor = (folder) => `cd ${folder}; hostname node
for at in /run /var/log /var/lib; do mount -t tmpfs none $at; done; mount --make-rshared /
for at in vm kernel; do mount --bind -o ro /proc/sys/$at /proc/sys/$at; done
for pair in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  file=$(mktemp -p /run); echo \${pair#*=} >$file; mount --bind $file /proc/sys/\${pair%=*}
done
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=clients -keyout clients.key -out clients.crt
etcd --data-dir /run/etcd --logger zap --log-level error &
containerd --config containerd.toml --log-level warn &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs --secure-port 443 --advertise-address ${ADDRESS} \
  --service-cluster-ip-range 10.96.0.0/24 --token-auth-file tokens.csv --client-ca-file clients.crt --authorization-mode RBAC \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer https://test \
  --kubelet-preferred-address-types InternalIP &
until ctr version >/dev/null 2>&1; do sleep 0.2; done
tar -c -C images . | ctr -n k8s.io images import -; rm -r images
until kubectl --kubeconfig admin --cache-dir '' get --raw /readyz >/dev/null 2>&1; do sleep 1; done
kube-scheduler --kubeconfig admin --leader-elect=false --secure-port 0 &
kube-controller-manager --kubeconfig admin --leader-elect=false --secure-port 0 --root-ca-file certs/apiserver.crt \
  --flex-volume-plugin-dir /run/flex --controllers job,ttl-after-finished,garbagecollector,resourcequota,serviceaccount,nodelifecycle,namespace,root-ca-cert-publisher,deployment,replicaset &
kubelet --kubeconfig admin --config kubelet.json --node-ip ${ADDRESS} --volume-plugin-dir /run/flex &`

/** Sets the variables that lead a test to it, as the account of deploy/rbac.yaml. Gives what stops it. */
export async function startKubernetes(folder) {
  execFileSync("ip", ["address", "add", `${ADDRESS}/32`, "dev", "lo"], { env: { PATH } })
  Object.assign(process.env, {
    TEST_CLUSTER_CA: join(folder, "certs/apiserver.crt"),
    TEST_ADMIN_KUBECONFIG: join(folder, "admin"),
    TEST_IMAGE: IMAGES.root,
    KUBECONFIG: join(folder, "tiltyard"),
  })
  const cgroup = makeCgroup(`yard-kubernetes-${process.pid}`)
  mkdirSync(join(folder, "cni"))
  for (const [name, text] of Object.entries(filesFor(folder, cgroup.path, randomUUID())))
    writeFileSync(join(folder, name), text)
  saveImages(folder)
  const cluster = startApart(scriptFor(folder), join(folder, "log"))
  const stop = async () => {
    await cluster.stop()
    cgroup.remove()
  }
  try {
    const works = (...args) => kubectl(args).catch(() => "")
    await cluster.until(() => /Registered node|Successfully registered/.test(readFileSync(join(folder, "log"), "utf8")))
    await kubectl(["apply", "-f", join(DEPLOY, "rbac.yaml"), "-n", ""])
    await cluster.until(async () => /^\[?\]?$/.test(await works("get", "node/node", "-o", "jsonpath={.spec.taints}")))
    await cluster.until(() => works("get", "serviceaccount/default"))
    const token = await kubectl(["create", "token", "tiltyard", "-n", "tiltyard", "--duration", "12h"])
    writeFileSync(process.env.KUBECONFIG, kubeconfig({ token: token.trim() }))
    return stop
  } catch (error) {
    await stop()
    throw error
  }
}
