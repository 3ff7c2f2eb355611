/** Reads a sound. Any file but a plain WAV goes through ffmpeg. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { lastWords } from "../../../core/environment/command.ts"
import type { Site } from "../../../core/tools/builtin.ts"
import { which } from "../../../providers/sandboxes/host-paths.ts"
import { bytesOf, MOST_BYTES, pathOf, unusable } from "./sources.ts"
import { readWav } from "./wav.ts"

/** No playlists, which could name other files and addresses. */
const FORMATS = "wav,w64,aiff,au,caf,flac,ogg,mp3,aac,mov,matroska"

export const readSound = Effect.fnUntraced(function* (source: string, ffmpeg: string, { commons, folder }: Site) {
  const bytes = yield* bytesOf(source, folder)
  const plain = readWav(bytes)
  if (plain) return plain

  const program = ffmpeg.includes("/") ? pathOf(ffmpeg, folder) : which(ffmpeg)
  if (!program)
    return yield* unusable(source, `it is not a plain WAV file, and ${ffmpeg}, which reads the others, is not on PATH.`)
  const path = pathOf(source, folder)
  // Some formats are read from their end, which `cache:` allows on a pipe.
  const input = path ? ["-i", `file:${path}`] : ["-read_ahead_limit", "-1", "-i", "cache:pipe:0"]
  const allowed = ["-protocol_whitelist", "file,cache,pipe", "-format_whitelist", FORMATS]
  const output = ["-map", "0:a:0", "-c:a", "pcm_f32le", "-fs", String(MOST_BYTES), "-f", "wav", "pipe:1"]
  const process = yield* commons.onHost([program, "-nostdin", "-v", "error", ...allowed, ...input, ...output])
  const ending = yield* lastWords(process)
  yield* Effect.forkScoped(Effect.andThen(path ? Effect.void : process.write(bytes), process.endInput))
  const wav = Buffer.concat(yield* Stream.runCollect(process.stdout))
  if (wav.length >= MOST_BYTES) return yield* unusable(source, "once decoded, it is larger than 512M.")
  const sound = (yield* process.exit) === 0 ? readWav(wav) : undefined
  return sound ?? (yield* unusable(source, `ffmpeg ${yield* ending}`))
}, Effect.scoped)
