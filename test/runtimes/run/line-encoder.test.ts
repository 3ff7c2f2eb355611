import { expect, it } from "vitest"
import { lineEncoder } from "../../../runtimes/run/line-encoder.ts"

it("gives each batch's bytes and none of an earlier one, whatever their sizes", () => {
  const encode = lineEncoder()
  for (const lines of [["a", "é😀"], ["你".repeat(1000), ""], ["b"], ["é".repeat(5_000_000), "c"], ["d"]])
    expect(encode(lines).equals(Buffer.from(`${lines.join("\n")}\n`))).toBe(true)
})
