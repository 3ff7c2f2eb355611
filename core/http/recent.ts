/** Enough for every episode or group of the largest steps. */
const MOST = 2 ** 17

/** Sets a key, and forgets the oldest if there are then too many. */
export function remember<A>(recent: Map<string, A>, key: string, value: A): A {
  recent.set(key, value)
  if (recent.size > MOST) recent.delete(recent.keys().next().value ?? key)
  return value
}
