/** Other systems' files, given as TASKS. The first importer that knows one turns it into a task file's contents. */
import type * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import type { BadInput } from "../../core/errors.ts"
import type { Locate } from "../../core/problems.ts"
import type { Settings } from "../../core/run/settings.ts"
import type { Row } from "../../core/task/functions.ts"
import type { RowFormat } from "../rows/row-format.ts"
import { mcpUniverse } from "./mcp-universe/index.ts"
import { verlDataset } from "./verl/dataset.ts"

/** What a run's settings say about its tasks. Their paths are relative to the current folder. */
export type Given = Partial<Pick<Settings, "dataset" | "heldOut" | "servers">>

export interface Found {
  /** As the user gave it. For rows it may be a pattern, or an `hf://` address. */
  readonly argument: string
  /** On this machine; of a pattern, its first file. */
  readonly path: string
  readonly isFolder: boolean
  /** Of a YAML file, or a JSON file that is not a list. */
  readonly document?: { readonly value: unknown; readonly locate: Locate }
  /** Of a file of rows. */
  readonly firstRow?: Row
}

export interface Imported {
  /** A task file's contents. */
  readonly value: unknown
  /** By default, every place is the argument. */
  readonly locate?: Locate
  /** What the paths in `value` are relative to; by default, the argument's folder. */
  readonly folder?: string
  readonly rowFormat?: RowFormat
  /** Files that no server may see, beside the argument and the files of rows. */
  readonly hidden?: ReadonlyArray<string>
}

/** Gives nothing for what is not its own. */
export type Importer = (found: Found, given: Given) => Effect.Effect<Imported, BadInput, FileSystem> | undefined

const importers: ReadonlyArray<Importer> = [verlDataset, mcpUniverse]

export const importing: Importer = (found, given) =>
  importers
    .values()
    .map((importer) => importer(found, given))
    .find(Boolean)
