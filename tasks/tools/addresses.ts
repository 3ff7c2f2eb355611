/**
 * Which addresses a model may have this machine connect to. A caller must connect to an address that it was given here,
 * never to the name again: a second look-up can give another.
 */
import { lookup } from "node:dns/promises"
import { isIP } from "node:net"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import ipaddr from "ipaddr.js"
import * as z from "zod"

/** The message is for the model. `refused` is false where the name did not resolve. */
export class NoAddress extends Data.TaggedError("NoAddress")<{ readonly message: string; readonly refused: boolean }> {}

const GLOBAL_V6 = ipaddr.IPv6.parseCIDR("2000::/3")
const NAT64 = ipaddr.IPv6.parseCIDR("64:ff9b::/96")
/** Azure's host agent, which lies in a public range. */
const HOST_AGENT = "168.63.129.16"

/** An IPv6 address that stands for an IPv4 one is that one. */
function parse(ip: string): ipaddr.IPv4 | ipaddr.IPv6 {
  const address = ipaddr.process(ip.split("%")[0] ?? "")
  const isTranslated = address instanceof ipaddr.IPv6 && address.match(NAT64)
  return isTranslated ? ipaddr.fromByteArray(address.toByteArray().slice(12)) : address
}

/** Whether it is anything but an ordinary address of the internet. So is text that is no address. */
export function isPrivate(ip: string): boolean {
  if (!isIP(ip)) return true
  const address = parse(ip)
  if (address.range() !== "unicast") return true
  return address instanceof ipaddr.IPv6 ? !address.match(GLOBAL_V6) : String(address) === HOST_AGENT
}

const plain = (host: string): string => host.toLowerCase().replace(/^\[|\]$|\.$/g, "")

const isRange = (entry: string): boolean => isIP(entry.split("/")[0] ?? "") > 0 && ipaddr.isValidCIDR(entry)

const Entry = z
  .string()
  .transform(plain)
  .refine((entry) => isIP(entry) > 0 || isRange(entry) || /^[\w.-]+$/.test(entry), {
    error: "must be a host's name, an address or a range such as 10.0.0.0/8, with no scheme or port.",
  })

/** The private addresses that may be reached: all, or those of these names, addresses and ranges. */
export const Allow = z
  .union([z.boolean(), z.array(Entry)], { error: "must be true, or a list of hosts and ranges." })
  .default(false)

export type Allow = boolean | ReadonlyArray<string>

/** Whether `host`, which resolved to `ip`, may be connected to. */
export function isAllowed(host: string, ip: string, allow: Allow): boolean {
  if (allow === true || !isPrivate(ip)) return true
  if (allow === false || !isIP(ip)) return false
  const address = parse(ip)
  return allow.some((entry) => {
    if (isIP(entry)) return String(parse(entry)) === String(address)
    if (!isRange(entry)) return entry === plain(host)
    const range = ipaddr.parseCIDR(entry)
    return range[0].kind() === address.kind() && address.match(range)
  })
}

/** Those of a URL's `hostname` that may be connected to, IPv4 first. There is at least one. */
export const allowedAddresses = Effect.fnUntraced(function* (hostname: string, allow: Allow) {
  const host = hostname.replace(/^\[|\]$/g, "")
  const unknown = new NoAddress({ message: `The host ${hostname} was not found.`, refused: false })
  // An empty name resolves to nothing, without an error.
  if (host === "") return yield* unknown
  const found = isIP(host)
    ? [{ address: host, family: 0 }]
    : yield* Effect.tryPromise({ try: () => lookup(host, { all: true }), catch: () => unknown })
  const [first, ...others] = found
    .toSorted((a, b) => a.family - b.family)
    .map(({ address }) => address)
    .filter((ip) => isAllowed(host, ip, allow))
  if (first !== undefined) return [first, ...others] as const
  return yield* new NoAddress({ message: `${hostname} is a private address, which is not allowed.`, refused: true })
})
