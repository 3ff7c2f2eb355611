/** Where the Docker daemons are, and how to open a connection to one. */
import { existsSync, readFileSync } from "node:fs"
import { connect, type Socket } from "node:net"
import { homedir } from "node:os"
import { join } from "node:path"
import { connect as connectTls } from "node:tls"

/** `DOCKER_HOST` may list several, with commas. Without it, the first socket of a usual install is taken. */
export function daemonAddresses(): Array<string> {
  const { DOCKER_HOST, XDG_RUNTIME_DIR = "/run" } = process.env
  if (DOCKER_HOST) return DOCKER_HOST.split(/[\s,]+/).filter(Boolean)
  const sockets = [
    "/var/run/docker.sock",
    ...[".docker/run", ".docker/desktop", ".colima/default", ".orbstack/run"].map((at) =>
      join(homedir(), at, "docker.sock"),
    ),
    join(XDG_RUNTIME_DIR, "docker.sock"),
    join(XDG_RUNTIME_DIR, "podman/podman.sock"),
  ]
  return [`unix://${sockets.find(existsSync) ?? sockets[0]}`]
}

/** Throws for an address that cannot be used. `ready` is the event that says the socket is open. */
export function dial(address: string): { socket: Socket; ready: string } {
  if (address.startsWith("unix://"))
    return { socket: connect({ path: address.slice(7), allowHalfOpen: true }), ready: "connect" }
  if (!/^(tcp|https?):\/\//.test(address)) {
    throw new Error("the address must start with unix:// or tcp://. For ssh, forward the daemon's socket with ssh -L")
  }
  const { DOCKER_TLS_VERIFY, DOCKER_CERT_PATH = join(homedir(), ".docker") } = process.env
  const secure = Boolean(DOCKER_TLS_VERIFY) || address.startsWith("https:")
  const { hostname, port } = new URL(address.replace(/^\w+/, "tcp"))
  const options = {
    host: hostname.replace(/^\[|\]$/g, ""),
    port: Number(port || (secure ? 2376 : 2375)),
    allowHalfOpen: true,
    noDelay: true,
    keepAlive: true,
  }
  if (!secure) return { socket: connect(options), ready: "connect" }
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => readFileSync(join(DOCKER_CERT_PATH, `${name}.pem`)))
  return { socket: connectTls({ ...options, ca, cert, key }), ready: "secureConnect" }
}
