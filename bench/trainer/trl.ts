/** The Python programs of this folder, which run where TRL is installed. */
import { spawn } from "node:child_process"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { pythonPackage } from "../../providers/host/python.ts"
import { pythonWith } from "../../test/support/overlay.ts"

/** It reads and writes lines of JSON. */
export async function startBesideTrl(program: string) {
  const env = {
    ...process.env,
    PYTHONPATH: pythonPackage,
    TRL_EXPERIMENTAL_SILENCE: "1",
    HF_HUB_DISABLE_PROGRESS_BARS: "1",
  }
  const words = ["-B", join(import.meta.dirname, program)]
  const child = spawn(await pythonWith("trl"), words, { env, stdio: ["pipe", "pipe", "inherit"] })
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  return {
    async ask<Reply>(message: unknown): Promise<Reply> {
      child.stdin.write(`${JSON.stringify(message)}\n`)
      const line = await lines.next()
      if (line.done) throw new Error(`${program} ended with no reply.`)
      return JSON.parse(line.value)
    },
    [Symbol.dispose]: () => void child.kill(),
  }
}
