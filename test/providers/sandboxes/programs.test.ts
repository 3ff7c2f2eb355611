/** A server command that works on the host works in a sandbox, wherever it was installed from. */
import { execFileSync } from "node:child_process"
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest"
import { privatePython } from "../../../providers/host/python.ts"
import { folderWith, needs, onPlatform } from "../../support/machine.ts"
import { playIn, shellServerFile } from "../../support/sandboxed.ts"
import { call, observations } from "../../support/scripted.ts"

const PYTHON_SERVER = `
import json, sys
import installed_here
for line in sys.stdin:
    request = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "", "version": ""}},
        "tools/list": {"tools": [{"name": "where", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": installed_here.__file__}]},
    }.get(request["method"])
    if result:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)`

/** A virtual environment with a package that no other Python has. */
function makeEnvironment(folder) {
  execFileSync("python3", ["-m", "venv", "--without-pip", folder])
  const ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
  const module = join(execFileSync(join(folder, "bin/python"), ["-c", ask]).toString().trim(), "installed_here.py")
  writeFileSync(module, "")
  return module
}

afterEach(() => vi.unstubAllEnvs())
const putOnPath = (folder) => vi.stubEnv("PATH", `${folder}:${process.env.PATH}`)

describe.for(["process", "bubblewrap"])("in %s", { timeout: 300_000 }, (kind) => {
  beforeEach((test) => kind === "bubblewrap" && needs(test, kind))

  async function answer(server, turn, file = {}) {
    const { episode } = await playIn(kind, { mcpServers: { server }, ...file }, [turn])
    expect(episode.fault).toBeNull()
    return observations(episode)[0]
  }

  it("a global npm program, in nvm's layout", async () => {
    const version = ".nvm/versions/node/v24.0.0"
    const home = folderWith({
      [`${version}/lib/node_modules/server/main.mjs`]: `#!/usr/bin/env node\n${readFileSync(shellServerFile)}`,
    })
    const bin = join(home, version, "bin")
    mkdirSync(bin)
    copyFileSync(process.execPath, join(bin, "node"))
    execFileSync("ln", ["-s", "../lib/node_modules/server/main.mjs", join(bin, "mcp-server")])
    putOnPath(bin)
    expect(await answer({ command: "mcp-server" }, call("sh", { line: "command -v node" }))).toBe(`${bin}/node\n`)
  })

  it("a script on a virtual environment's Python, and that environment's own program", async () => {
    const folder = folderWith({ "project/server.py": PYTHON_SERVER })
    const module = makeEnvironment(join(folder, "env"))
    const [python, program] = [join(folder, "env/bin/python"), join(folder, "env/bin/mcp-server")]
    writeFileSync(program, `#!${python}\n${PYTHON_SERVER}`, { mode: 0o755 })
    expect(await answer({ command: python, args: [join(folder, "project/server.py")] }, call("where"))).toBe(module)
    expect(await answer({ command: program }, call("where"))).toBe(module)
  })

  it("a shim in pyenv's layout, which reads the user's settings to choose a version", async () => {
    const home = folderWith({
      "server/main.py": PYTHON_SERVER,
      ".pyenv/shims/python3": '#!/bin/sh\nexec "$(pyenv which python3)" "$@"',
      ".pyenv/bin/pyenv": '#!/bin/sh\necho "$PYENV_ROOT/versions/mine/bin/$2"',
    })
    const module = makeEnvironment(join(home, ".pyenv/versions/mine"))
    vi.stubEnv("PYENV_ROOT", join(home, ".pyenv"))
    putOnPath(join(home, ".pyenv/shims"))
    expect(await answer({ command: "python3", args: [join(home, "server/main.py")] }, call("where"))).toBe(module)
  })

  it("an npx server from the registry", async () => {
    const server = { command: "npx", args: ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "{{workdir}}"] }
    const listing = await answer(server, call("list_directory", { path: "." }), { files: { "a.txt": "" } })
    expect(listing).toBe("[FILE] a.txt")
  })

  it("a uvx server from the registry, which needs no uv once it is installed", async () => {
    const server = { command: "uvx", args: ["mcp-server-time@2026.10.19", "--local-timezone", "UTC"] }
    const ask = call("convert_time", { source_timezone: "UTC", time: "12:00", target_timezone: "Asia/Tokyo" })
    putOnPath(dirname(await onPlatform(privatePython("requirements-dev.txt", "uv"))))
    expect(await answer(server, ask)).toContain("T21:00:00+09:00")
    vi.unstubAllEnvs()
    expect(await answer(server, ask)).toContain("T21:00:00+09:00")
  })
})
