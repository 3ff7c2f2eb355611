/** Digests of a task and its rows, by which two runs, or two starts of one, are known to have had the same. */
import { createHash } from "node:crypto"
import type { TaskSet } from "../../core/task/task.ts"

function digest(values: Iterable<unknown>): string {
  const hash = createHash("sha256")
  const plain = (_: string, value: unknown) => (typeof value === "bigint" ? String(value) : value)
  for (const value of values) hash.update(JSON.stringify([value], plain))
  return hash.digest("hex")
}

/** Servers and sandboxes are left out, since their addresses and sizes may differ on the next machine. */
export function digestsOf({ tasks, template }: TaskSet) {
  const { instruction, tools, files, evaluators, limits, actions, stepRewardWeight, terms, heldOutTerms } = template
  // Only where given, so that a stored run keeps its digest.
  const later = actions === undefined && stepRewardWeight === undefined ? [] : [actions, stepRewardWeight]
  if (terms !== undefined || heldOutTerms !== undefined) later.push({ terms, heldOutTerms })
  const bounds = { ...Object(limits), startSeconds: undefined }
  return {
    rows: digest(tasks.values().map(({ id, split, row }) => [id, split, row])),
    task: digest([instruction, tools, files, evaluators, bounds, ...later]),
    played: digest([instruction, tools, files, bounds, actions]),
  }
}
