/** Nothing here connects to anything, and no name but `localhost` is looked up. */
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { Allow, allowedAddresses, isAllowed, isPrivate } from "../../../tasks/tools/addresses.ts"

const words = (text) => text.trim().split(/\s+/)

it("tells the internet's addresses from all others, however they are written", () => {
  const closed = words(`
    0.0.0.0 0.1.2.3 127.0.0.1 127.255.255.255 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.0.9 100.64.0.1
    100.127.255.255 192.0.0.8 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16
    :: ::1 fe80::1 fe80::1%eth0 fc00::1 fd12::1 fec0::1 ff02::1 2001:db8::1 2001::1 2002:7f00:1::1 4000::1
    ::ffff:127.0.0.1 ::ffff:7f00:1 0:0:0:0:0:FFFF:A00:1 ::7f00:1 ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b::a00:1 64:ff9b:1::1
    localhost 0x7f.1 134744072 8.8.8`)
  const open = words(`
    8.8.8.8 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.253.0.1 223.255.255.255
    2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808`)
  expect(closed.filter((ip) => !isPrivate(ip))).toEqual([])
  expect(open.filter(isPrivate)).toEqual([])
})

it("allows only the names, addresses and ranges that are listed", () => {
  const allow = Allow.parse(["Wiki.Corp.", "10.1.0.0/16", "192.168.0.5", "[::1]", "fd00::/8"])
  const passes = (ip, host = "other") => isAllowed(host, ip, allow)
  expect(words("10.1.2.3 ::ffff:10.1.2.3 192.168.0.5 0::1 fd00::7 8.8.8.8").filter((ip) => !passes(ip))).toEqual([])
  expect(words("10.2.0.1 192.168.0.6 127.0.0.1 fc00::1").filter((ip) => passes(ip))).toEqual([])
  expect(words("wiki.corp WIKI.corp. x.wiki.corp").map((host) => passes("10.9.9.9", host))).toEqual([true, true, false])
  expect([true, false].map((all) => isAllowed("other", "10.0.0.1", all))).toEqual([true, false])
})

it.for(["http://wiki.corp", "wiki.corp:80", "10.0.0.0/33", "*.corp", ""])("refuses the entry %j", (entry) => {
  expect(Allow.safeParse([entry]).success).toBe(false)
})

it("judges a name by what it resolves to", async () => {
  const find = (host, allow) => Effect.runPromise(allowedAddresses(host, allow))
  for (const host of ["localhost", "127.0.0.1", "[::ffff:7f00:1]"])
    await expect(find(host, false)).rejects.toMatchObject({ refused: true })
  await expect(find("", true)).rejects.toMatchObject({ refused: false })
  expect(await find("localhost", ["127.0.0.0/8"])).toEqual(["127.0.0.1"])
})
