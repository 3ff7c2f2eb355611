/** Whether a PNG file would decode. It is the kind that an agent most often writes by hand, and gets wrong. */

const CRC_OF_BYTE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1
  return crc
})

/** By colour type: the samples in a pixel, and the bits that one may have. */
const COLOURS: Readonly<Record<number, readonly [number, ReadonlyArray<number>]>> = {
  0: [1, [1, 2, 4, 8, 16]],
  2: [3, [8, 16]],
  3: [1, [1, 2, 4, 8]],
  4: [2, [8, 16]],
  6: [4, [8, 16]],
}

/** An interlaced image's seven passes: the first column and row of each, and its steps across and down. */
const PASSES = [
  [0, 0, 8, 8],
  [4, 0, 8, 8],
  [0, 4, 4, 8],
  [2, 0, 4, 4],
  [0, 2, 2, 4],
  [1, 0, 2, 2],
  [0, 1, 1, 2],
] as const

const LAST_FILTER = 4

/** The compressed pixels, if the file has its end and every chunk's checksum is right. */
export function packedPixels(bytes: Uint8Array<ArrayBuffer>): Array<Uint8Array<ArrayBuffer>> | undefined {
  const view = new DataView(bytes.buffer)
  const packed = []
  for (let start = 8; start + 12 <= bytes.length; ) {
    const end = start + 8 + view.getUint32(start)
    if (end + 4 > bytes.length) return undefined
    let crc = -1
    for (let at = start + 4; at < end; at++) crc = (CRC_OF_BYTE[(crc ^ view.getUint8(at)) & 255] ?? 0) ^ (crc >>> 8)
    if (~crc !== view.getInt32(end)) return undefined
    const name = String.fromCharCode(...bytes.subarray(start + 4, start + 8))
    if (name === "IEND") return packed.length > 0 ? packed : undefined
    if (name === "IDAT") packed.push(bytes.subarray(start + 8, end))
    start = end + 4
  }
  return undefined
}

/** Whether the pixels unpack to every row that the header promises, each opening with a known filter. */
export async function rowsAreSound(bytes: Uint8Array<ArrayBuffer>): Promise<boolean> {
  const view = new DataView(bytes.buffer)
  const [samples = 0, depths = []] = COLOURS[view.getUint8(25)] ?? []
  if (!depths.includes(view.getUint8(24)) || view.getUint16(26) !== 0) return false
  const rows = rowLengths(view, samples * view.getUint8(24))
  const reader = new Blob(packedPixels(bytes)).stream().pipeThrough(new DecompressionStream("deflate")).getReader()
  try {
    // Where the next row starts, counted from the start of the next piece.
    let at = 0
    for (let row = rows.next(); !row.done || at > 0; ) {
      const { value: piece } = await reader.read()
      if (!piece) return false
      for (; !row.done && at < piece.length; row = rows.next()) {
        if ((piece[at] ?? 0) > LAST_FILTER) return false
        at += row.value
      }
      at -= piece.length
    }
    return true
  } catch {
    return false
  } finally {
    // What follows the last row could be a bomb.
    await reader.cancel().catch(() => undefined)
  }
}

function* rowLengths(header: DataView, bitsPerPixel: number): Generator<number, void> {
  const [width, height] = [header.getUint32(16), header.getUint32(20)]
  for (const [left, top, across, down] of header.getUint8(28) ? PASSES : [[0, 0, 1, 1] as const]) {
    const pixels = Math.ceil((width - left) / across)
    for (let row = top; pixels > 0 && row < height; row += down) yield 1 + Math.ceil((pixels * bitsPerPixel) / 8)
  }
}
