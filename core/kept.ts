/** Keeps what was worked out lately. */

/** When `known` holds `most`, it forgets them all, which costs less than finding the oldest on every use. */
export function kept<Key, A>(known: Map<Key, A>, key: Key, make: () => A, most = 256): A {
  const found = known.get(key)
  if (found !== undefined) return found
  const made = make()
  if (known.size >= most) known.clear()
  known.set(key, made)
  return made
}
