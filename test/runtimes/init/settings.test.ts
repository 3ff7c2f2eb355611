/** What `init` makes of settings, with no server started. */
import { existsSync, readFileSync, statSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { parseEnv } from "node:util"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { withoutSecrets } from "../../../tasks/init/secrets.ts"
import { nameFor } from "../../../tasks/init/server-name.ts"
import { loadTasks } from "../../../tasks/load.ts"
import { initIn } from "../../support/init.ts"
import { folderWith, onPlatform } from "../../support/machine.ts"

const from = (text, options = {}, files = {}) =>
  initIn(
    { "mcp.json": typeof text === "string" || text instanceof Buffer ? text : JSON.stringify(text), ...files },
    { settings: "mcp.json", start: false, ...options },
  )

const one = async (server, files) => {
  const made = await from({ mcpServers: { it: server } }, {}, files)
  return { ...made, entry: made.task.mcpServers.it }
}

describe("the settings", () => {
  const time = '"time": { "command": "uvx", "args": ["mcp-server-time", "--every", 1.10] }'
  const whole = `{ "mcpServers": { ${time} } }`

  it.for([
    ["Claude Desktop's or Cursor's", `{ "globalShortcut": "", "mcpServers": { ${time} } }`],
    ["VS Code's mcp.json", `{ "inputs": [], "servers": { ${time} } }`],
    ["settings.json", `// Mine\n{ "editor.tabSize": 2, /* old */ "mcp": { "servers": { ${time}, }, }, }`],
    ["a dotted key", `{ "mcp.servers": { ${time} } }`],
    ["a workspace's", `{ "folders": [], "settings": { "mcp": { "servers": { ${time} } } } }`],
    ["a dev container's", `{ "customizations": { "vscode": { "mcp": { "servers": { ${time} } } } } }`],
    ["a key with no braces around it", `"mcpServers": { ${time} },`],
    ["one pasted entry", `// from the README\n${time}, // mine`],
    ["a map of servers", `{ ${time} }`],
    ["a server with no name", `${time.slice(8)},`],
    ["a fenced block", `\`\`\`json\n${whole}\n\`\`\`\n`],
    ["Notepad's", `\ufeff${whole.replaceAll(" {", "\r\n{")}`],
    ["PowerShell's", Buffer.from(`\ufeff${whole}`, "utf16le")],
    ["Windows'", whole.replace('"uvx", "args": [', '"cmd", "args": ["/c", "uvx.exe", ')],
    ["a whole line as the command", `{ "time": { "command": "uvx 'mcp-server-time' --every 1.10" } }`],
  ])("may be %s", async ([, text]) => {
    const { task } = await from(text)
    expect(task.mcpServers).toEqual({ time: { command: "uvx", args: ["mcp-server-time", "--every", "1.10"] } })
  })

  it.for([
    ["", "mcp.json: it is empty."],
    ['{ "editor.tabSize": 2 }', 'it has no server under "mcpServers"'],
    ['{ "mcpServers": [] }', "mcp.json:1: the servers must be a map"],
    ['{\n"a": { "command": "x"\n"args": [] } }', "mcp.json:3: this is not JSON: comma expected."],
    ['"a": {\n"command": “x” }', "mcp.json:2: JSON needs straight double quotes"],
    ['"a": { "command": "C:\\Users\\x" }', "a backslash in JSON is written twice"],
    ['"a": { "command": "x" },\n"a": { "command": "y" }', 'mcp.json:2: "a" is there twice.'],
    ['"a": { "command": "x",\n"args": "-y" }', "mcp.json:2: args: must be a list."],
    ['"a": { "url": "ws://127.0.0.1", "type": "ws" }', "type: must be stdio, http or sse."],
    ['"a": { "url": "unix:///tmp/a.sock" }', "url: must be an http or https URL."],
    ['"servers": { "a": { "args": [] } }', "it has no command and no url."],
    ['"a": { "command": "x", "envFile": "gone.env" }', "gone.env: no such file."],
    ['"a": { "command": "x", "disabled": true }', "Disabled in the settings, and left out: a."],
  ])("are refused as %j", async ([text, message]) => {
    await expect(from(text)).rejects.toMatchObject({ _tag: "BadInput", message: expect.stringContaining(message) })
  })

  it("give the servers that are on, or those that are picked", async () => {
    const servers = { a: { command: "a" }, b: { command: "b", disabled: true }, c: { command: "c" } }
    const taken = async (picked) => Object.keys((await from({ servers }, { servers: picked })).task.mcpServers)
    expect(await taken([])).toEqual(["a", "c"])
    expect(await taken(["b", "c"])).toEqual(["b", "c"])
    await expect(taken(["aa"])).rejects.toThrow('no server "aa". Did you mean "a"?')
  })

  it("have their editor's variables resolved, in the project that holds them", async () => {
    const settings = {
      inputs: [
        { id: "api-key", type: "promptString", description: "The shop's key", password: true },
        { id: "stage", type: "pickString", options: ["dev"], default: "dev" },
      ],
      servers: {
        shop: {
          type: "stdio",
          command: "python3",
          args: ["${workspaceFolder}${/}shop.py", "${workspaceFolder}", "${workspaceFolderBasename}", "${input:stage}"],
          env: { KEY: "${input:api-key}", ZONE: "${env:ZONE}", PORT: 80, GONE: null, PY: "${config:python.path}" },
          envFile: "${workspaceFolder}/shop.env",
        },
      },
    }
    const files = {
      "app/.vscode/mcp.json": JSON.stringify(settings),
      "app/shop.py": "",
      "app/shop.env": "OWNER=unguessable\nPORT=1",
    }
    const { task, result } = await initIn(files, { settings: "app/.vscode/mcp.json", start: false })
    expect(task.mcpServers.shop).toEqual({
      command: "python3",
      args: ["{{taskdir}}/app/shop.py", "{{workdir}}", "app", "dev"],
      env: { OWNER: "${OWNER}", KEY: "${INPUT_API_KEY}", ZONE: "${ZONE}", PORT: "80", PY: "${CONFIG_PYTHON_PATH}" },
    })
    expect(result.toSet).toContainEqual({ name: "INPUT_API_KEY", about: "The shop's key", inSettings: false })
  })

  it("stay text, whatever they hold", async () => {
    const args = ["{{name}}", "no", "007", "a: b # c", "two\nlines", "", "~", "*x", "\u001b[2J"]
    const { file } = await from({ mcpServers: { "a: {{b}}\n#": { command: "echo", args } } })
    const { tasks } = await onPlatform(loadTasks(file))
    expect(tasks[0].spec().mcpServers["a: {{b}}\n#"].argv).toEqual(["echo", ...args])
  })
})

describe("a secret", () => {
  it.for([
    ["GITHUB_TOKEN", "two words", "#"],
    ["API_TOKENS", "ab,cd", "#"],
    ["GITLAB_PAT", "hunter2", "#"],
    ["Authorization", "Bearer abc", "Bearer #"],
    ["--api-key", "hunter2", "#"],
    ["-e", "DB_PASSWORD=a b;c", "DB_PASSWORD=#"],
    ["--header", "Authorization: Bearer hunter2", "Authorization: Bearer #"],
    ["--config", '{"region":"eu","apiKey":"a b"}', '{"region":"eu","apiKey":"#"}'],
    ["HEADERS", '{"Authorization": "Bearer hunter2", "Version": "2"}', '{"Authorization": "Bearer #", "Version": "2"}'],
    ["DB", "Server=db;User Id=sa;Password=hunter2;Pool=1", "Server=db;User Id=sa;Password=#;Pool=1"],
    ["-c", "serve --token hunter2 --port 1", "serve --token # --port 1"],
    [undefined, "--token=hunter2", "--token=#"],
    [undefined, "postgresql://ada:p@ss@db/shop", "postgresql://ada:#@db/shop"],
    [undefined, "https://a.test/mcp?v=1&api_key=hunter2&b=2", "https://a.test/mcp?v=1&api_key=#&b=2"],
    [undefined, "https://a.test/s/Zm9vYmFy0123Zm9vYmFy4567/mcp", "https://a.test/s/#/mcp"],
    [undefined, "https://a.test/3f2b8c1e-1a2b-4c3d-8e9f-0a1b2c3d4e5f/mcp", "https://a.test/#/mcp"],
    [undefined, "ghp_abcdefghijklmnopqrstuvwxyz", "#"],
    ["TOKEN", "${TOKEN:-hunter2}", "${TOKEN}"],
    ["PGPASS", "hunter2", "#"],
    ["MYSQL_PW", "hunter2", "#"],
    ["MNEMONIC", "apple bear cat", "#"],
    ["TELEGRAM_SESSION_STRING", "hunter2", "#"],
    ["DB", "Server=db;Password=two words;Pool=1", "Server=db;Password=#;Pool=1"],
    ["DB", "postgres://ada:pa/ss@db/shop", "postgres://ada:#@db/shop"],
    ["DSN", "root:hunter2@tcp(db:3306)/shop", "root:#@tcp(db:3306)/shop"],
    ["ORACLE", "ada/hunter2@db:1521/shop", "ada/#@db:1521/shop"],
    ["SENTRY_DSN", "https://abcdef0123@a.test/1", "https://#@a.test/1"],
    ["SLACK", "https://hooks.slack.com/services/T0/B0/hunter", "https://hooks.slack.com/services/#"],
    ["MAPS", `AIza${"a-b_c".repeat(7)}`, "#"],
    ["PEM", "-----BEGIN RSA PRIVATE KEY-----\nab/c+\n-----END RSA PRIVATE KEY-----", "#"],
  ])("is found in %s %s", ([name, text, left]) => {
    expect(withoutSecrets(text, name, () => "${_}").replaceAll("${_}", "#")).toBe(left)
  })

  it.for([
    ["MAX_TOKENS", "4096"],
    ["AUTH_TYPE", "interactive"],
    ["GIT_AUTHOR_NAME", "Ada Lovelace"],
    ["KEY_FILE", "keys/shop.pem"],
    ["Authorization", "Bearer ${TOKEN}"],
    ["ZONE", "${ZONE:-eu}"],
    [undefined, "@modelcontextprotocol/server-sequential-thinking@2026.8.31"],
    [undefined, "git+https://a.test/b@0123456789abcdef0123456789abcdef01234567"],
    [undefined, "--local-timezone=America/New_York"],
    [undefined, "http://auth-service:8080/mcp"],
    [undefined, "http://a.test:8080/@ada/shop/mcp"],
    [undefined, "mcp/time@sha256:0123"],
    ["SESSION_TIMEOUT", "30"],
  ])("is not seen in %s %s", ([name, text]) => {
    expect(withoutSecrets(text, name, () => "#")).toBe(text)
  })

  it("reaches its own server, and neither the file, the output nor another server", async () => {
    vi.stubEnv("PASSWORD", "the shell's")
    onTestFinished(() => vi.unstubAllEnvs())
    const mcpServers = {
      a: { command: "a", args: ["--token", "first-hush"], env: { API_KEY: "second-hush", PASSWORD: "third-hush" } },
      b: { command: "b", env: { API_KEY: "${env:API_KEY}" } },
      line: { command: "SHOP_TOKEN=sixth-hush serve" },
      c: { url: "http://127.0.0.1:1/sse?key=fourth-hush", headers: { Authorization: "Bearer fifth'hush#" } },
    }
    const { file, text, result, said } = await from({ mcpServers }, { saveSecrets: true })
    expect(text + JSON.stringify(result) + said).not.toContain("hush")
    expect(result.toSet.map(({ name }) => name)).toEqual(["API_KEY"])
    expect(statSync(".env").mode & 0o777).toBe(0o600)

    const saved = { ...parseEnv(readFileSync(".env", "utf8")), API_KEY: "b's own" }
    for (const [name, value] of Object.entries(saved)) vi.stubEnv(name, value)
    const { tasks } = await onPlatform(loadTasks(file))
    expect(tasks[0].spec().mcpServers).toMatchObject({
      a: { argv: ["a", "--token", "first-hush"], env: mcpServers.a.env },
      b: { env: { API_KEY: "b's own" } },
      c: { endpoint: mcpServers.c, shared: true },
    })
  })

  it("is warned of where the settings lie beside a server's code", async () => {
    const server = { command: "python3", args: ["shop.py"], env: { SHOP_KEY: "hush" } }
    expect((await one(server, { "shop.py": "" })).said).toContain("mcp.json holds secrets")
    expect((await one(server)).said).not.toContain("holds secrets")
  })

  it("goes to .env only when asked, and after what is there", async () => {
    const { result } = await one({ command: "a", env: { SHOP_KEY: "hush" } })
    expect(existsSync(".env")).toBe(false)
    expect(result.toSet).toEqual([{ name: "SHOP_KEY", about: "its value is at mcp.json:1", inSettings: true }])
    await from('"a": { "command": "a", "env": { "SHOP_KEY": "hush" } }', { saveSecrets: true }, { ".env": "MINE=1" })
    expect(parseEnv(readFileSync(".env", "utf8"))).toEqual({ MINE: "1", SHOP_KEY: "hush" })
  })
})

describe("state that episodes would share", () => {
  it("is warned of, on the terminal and in the file", async () => {
    const real = folderWith({ "shop.db": "" })
    const args = [real, `--db=${real}/new.db`, "${userHome}", "/Users/ada/Desktop", "./data.csv", "/mcp"]
    const { said, text, result } = await one({ command: "serve", args }, { "data.csv": "" })
    expect(result.servers[0].warnings.map((warning) => warning.split(". ")[0])).toEqual([
      `${real} is a real folder of yours`,
      `${real}/new.db is a real file of yours`,
      `${homedir()} is a real folder of yours`,
      "/Users/ada/Desktop is not on this machine",
      "./data.csv now means a file in each episode's work folder, which starts empty",
    ])
    for (const place of [said, text]) expect(place).toContain(`${real} is a real folder`)
    expect((await one({ url: "http://127.0.0.1:1/mcp" })).said).toContain("all episodes share its state")
  })

  it("is not seen in a server's code, which is found from its `cwd`", async () => {
    const project = folderWith({ "main.py": "" })
    const { entry, result } = await one({ command: "uv", args: ["--directory", ".", "run", "main.py"], cwd: project })
    expect(entry.args).toEqual(["--directory", project, "run", join(project, "main.py")])
    expect(result.servers[0].warnings).toEqual([])
  })

  it("is seen in the project that a server is given to work on", async () => {
    const [code, project] = [folderWith(), folderWith()]
    const { result } = await one({ command: "uv", args: ["run", "--project", code, "editor", "--project", project] })
    expect(result.servers[0].warnings).toEqual([expect.stringContaining(`${project} is a real folder of yours`)])
  })

  it("is moved into the work folder, for the reference servers", async () => {
    const npx = (name, ...more) => ({ command: "npx", args: ["-y", `@modelcontextprotocol/server-${name}`, ...more] })
    const memory = await one({ ...npx("memory"), env: { MEMORY_FILE_PATH: "/home/ada/graph.jsonl" } })
    expect(memory.entry.env).toEqual({ MEMORY_FILE_PATH: "{{workdir}}/memory.jsonl" })
    const files = await one(npx("filesystem@1", "/home/ada", "/tmp"))
    expect(files.entry).toEqual(npx("filesystem@1", "{{workdir}}"))
    expect(files.said).toContain("in place of /home/ada and /tmp")
  })
})

it.for([
  ["npx -y @modelcontextprotocol/server-memory@1.2", "memory"],
  ["npx @playwright/mcp@latest", "playwright"],
  ["uvx --from git+https://a.test/b mcp-server-git==1.0", "git"],
  ["python3 -m weather_server", "weather"],
  ["node /opt/shop/dist/index.js", "shop"],
  ["./server.py", "server"],
])("names `%s` %s", ([line, name]) => {
  const [command, ...args] = line.split(" ")
  expect(nameFor({ command, args })).toBe(name)
})

it("changes no file that is there, unless it is forced to", async () => {
  const settings = '"a": { "command": "a" }'
  await expect(from(settings, {}, { "task.yaml": "mine" })).rejects.toThrow("task.yaml is there already.")
  expect(readFileSync("task.yaml", "utf8")).toBe("mine")
  const { said } = await from(settings, {}, { "tiltyard.schema.json": "mine" })
  expect([readFileSync("tiltyard.schema.json", "utf8"), said]).toEqual([
    "mine",
    expect.stringContaining("left as it is"),
  ])
  const { task } = await from(settings, { force: true }, { "task.yaml": "mine", "tiltyard.schema.json": "mine" })
  expect([task.name, JSON.parse(readFileSync("tiltyard.schema.json", "utf8")).title]).toEqual(["a", "A Tiltyard task"])
})

it("fails, and does not hang, on a folder that cannot be made", async () => {
  const settings = { mcpServers: { it: { command: "server" } } }
  await expect(from(settings, { out: "/proc/none/task.yaml" })).rejects.toThrow("cannot be written")
})
