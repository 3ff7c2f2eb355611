/** WAV files of plain samples. What is written equals libsndfile's 16-bit output. */
import { round } from "./python-values.ts"

export interface Sound {
  /** Frames a second. A frame has a sample for each channel. */
  readonly rate: number
  readonly channels: number
  readonly frames: number
  /** As 16 bits. The channels take turns. */
  sample(index: number): number
}

const fromFloat = (value: number): number => Math.max(-(2 ** 31), Math.min(2 ** 31 - 1, round(value * 2 ** 31))) >> 16

/** By the format's number and its bits. */
const SAMPLES: Readonly<Record<string, (bytes: Buffer, at: number) => number>> = {
  "1/8": (bytes, at) => (bytes.readUInt8(at) - 128) << 8,
  "1/16": (bytes, at) => bytes.readInt16LE(at),
  "1/24": (bytes, at) => bytes.readInt16LE(at + 1),
  "1/32": (bytes, at) => bytes.readInt16LE(at + 2),
  "3/32": (bytes, at) => fromFloat(bytes.readFloatLE(at)),
  "3/64": (bytes, at) => fromFloat(bytes.readDoubleLE(at)),
}

const EXTENSIBLE = 0xfffe

/** A stream's header claims more data than there is, which is no fault. */
function chunk(file: Buffer, name: string): Buffer | undefined {
  for (let at = 12; at + 8 <= file.length; ) {
    const size = file.readUInt32LE(at + 4)
    if (file.toString("latin1", at, at + 4) === name) return file.subarray(at + 8, at + 8 + size)
    at += 8 + size + (size % 2)
  }
  return undefined
}

/** Nothing for any other kind of file. */
export function readWav(file: Buffer): Sound | undefined {
  if (!/^RIFF.{4}WAVE/s.test(file.toString("latin1", 0, 12))) return undefined
  const [format, data] = [chunk(file, "fmt "), chunk(file, "data")]
  if (!format || !data || format.length < 16) return undefined
  const kind = format.readUInt16LE(format.readUInt16LE(0) === EXTENSIBLE && format.length >= 26 ? 24 : 0)
  const [channels, rate, bits] = [format.readUInt16LE(2), format.readUInt32LE(4), format.readUInt16LE(14)]
  const read = SAMPLES[`${kind}/${bits}`]
  if (!read || channels === 0 || channels > 1024 || rate === 0 || rate > 2 ** 20) return undefined
  const width = bits / 8
  const frames = Math.floor(data.length / width / channels)
  return { rate, channels, frames, sample: (index) => read(data, index * width) }
}

/** The frames from `start` up to `end`. */
export function writeWav({ rate, channels, sample }: Sound, start: number, end: number): Buffer {
  const count = (end - start) * channels
  const file = Buffer.alloc(44 + 2 * count)
  file.write("RIFF....WAVEfmt ", "latin1")
  file.writeUInt32LE(file.length - 8, 4)
  file.writeUInt32LE(16, 16)
  file.writeUInt16LE(1, 20)
  file.writeUInt16LE(channels, 22)
  file.writeUInt32LE(rate, 24)
  file.writeUInt32LE(2 * channels * rate, 28)
  file.writeUInt16LE(2 * channels, 32)
  file.writeUInt16LE(16, 34)
  file.write("data", 36, "latin1")
  file.writeUInt32LE(2 * count, 40)
  for (let index = 0; index < count; index++) file.writeInt16LE(sample(start * channels + index), 44 + 2 * index)
  return file
}
