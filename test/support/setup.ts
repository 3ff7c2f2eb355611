/** Installs the private Python environments, once, before any test's clock starts. */
import { execFileSync } from "node:child_process"

export default function setup() {
  execFileSync(process.execPath, ["scripts/python.ts", "setup"], { stdio: "inherit" })
}
