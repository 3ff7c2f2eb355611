/** Reference servers whose state is known to lie outside the work folder, and how it is moved there. */
interface Launch {
  readonly args: ReadonlyArray<string>
  readonly env: Readonly<Record<string, string>>
}

interface Moved extends Launch {
  readonly note: string
}

/** `at` is where the package's name stands among the arguments. */
const KNOWN: Readonly<Record<string, (launch: Launch, at: number) => Moved | undefined>> = {
  memory({ args, env }) {
    const own = env.MEMORY_FILE_PATH
    if (own?.startsWith("{{workdir}}")) return undefined
    const otherwise = own ? `they would all share ${own}` : "the server keeps one graph for all, beside its own code"
    return {
      args,
      env: { ...env, MEMORY_FILE_PATH: "{{workdir}}/memory.jsonl" },
      note: `MEMORY_FILE_PATH is set so that each episode has a graph of its own. Otherwise ${otherwise}.`,
    }
  },
  filesystem({ args, env }, at) {
    const folders = args.slice(at + 1)
    if (folders.length > 0 && folders.every((folder) => folder.startsWith("{{workdir}}"))) return undefined
    if (folders.some((folder) => folder.startsWith("-"))) return undefined
    const instead = folders.length > 0 ? `, in place of ${folders.join(" and ")}` : ""
    return {
      args: [...args.slice(0, at + 1), "{{workdir}}"],
      env,
      note: `it is given each episode's own work folder${instead}. Fill that with \`files\`.`,
    }
  },
}

const PACKAGE = /(?:@modelcontextprotocol\/|(?:^|\/)mcp-)server-(\w+)(?:@[^/]*|\/dist\/index\.js)?$/

export function moveState(command: string, launch: Launch): Moved | undefined {
  const words = [command, ...launch.args]
  const at = words.findLastIndex((word) => PACKAGE.test(word))
  const name = PACKAGE.exec(words[at] ?? "")?.[1] ?? ""
  return Object.hasOwn(KNOWN, name) ? KNOWN[name]?.(launch, at - 1) : undefined
}
