/** Writes that are whole or absent after a crash, also of the machine. */
import { open, rename, rm, writeFile } from "node:fs/promises"
import { dirname } from "node:path"

/** Works on a file and on a folder. */
export async function flush(path: string): Promise<void> {
  const handle = await open(path, "r")
  await handle.sync().finally(() => handle.close())
}

export async function moveIntoPlace(from: string, to: string): Promise<void> {
  await flush(from)
  await rename(from, to)
  await flush(dirname(to))
}

export async function writeJson(file: string, value: unknown): Promise<void> {
  const partial = `${file}.partial`
  try {
    await writeFile(partial, `${JSON.stringify(value, null, 2)}\n`)
    await moveIntoPlace(partial, file)
  } finally {
    await rm(partial, { force: true })
  }
}
