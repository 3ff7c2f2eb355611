/** What the settings of a veRL dataset mean for the rest of a run. */
import type { Settings } from "../../core/run/settings.ts"
import type { SettingsSource } from "./settings.ts"

/** As in veRL, one turn may take the whole response, unless it has a limit of its own. */
export const impliedBy = ({ max_response_length: maxTokens }: Settings): Array<SettingsSource> =>
  maxTokens ? [{ value: { sampling: { maxTokens } }, locate: () => "max_response_length" }] : []

/** A run stores its settings, and the options of a tool or a reward may hold a key. */
export function withoutOptions(settings: Settings): Settings {
  const { set: _, reward_kwargs: __, custom_reward_function: own, ...rest } = settings
  const file = typeof own === "object" ? { path: own.path, name: own.name } : own
  return { ...rest, ...(file && { custom_reward_function: file }) }
}
