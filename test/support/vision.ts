/** A task that needs eyes: a real MCP server shows a picture, and the answer is its colour. */
import { join } from "node:path"
import { expect } from "vitest"
import { pythonPackage } from "../../providers/host/python.ts"
import { jsonLines, readLog, summaryOf, tiltyard } from "./cli.ts"
import { folderWith, root } from "./machine.ts"
import { png, urlOf } from "./pictures.ts"
import { askPython } from "./python.ts"
import { scripted } from "./scripted.ts"

/** Runs `code` with all that tiny_vision.py holds. */
export const askVision = (code, given) =>
  askPython(`sys.path += given["paths"]\nfrom tiny_vision import *\n${code}`, {
    ...given,
    paths: [pythonPackage, join(root, "test/providers/python")],
  })

const COLOURS = { red: png(84, 56, [220, 20, 20]), blue: png(84, 56, [20, 20, 220]) }

/** The `solutions` that come first are all rewarded. Then every other episode is, so that even a weak policy has a gradient. */
export function colourTask(solutions) {
  const dataset = Array.from({ length: solutions }, (_, at) => ({ colour: at % 2 ? "red" : "blue" }))
  const task = {
    dataset,
    heldOut: dataset.slice(0, 6),
    instruction: "What colour is a.png?",
    mcpServers: {
      files: {
        command: "node",
        args: [join(root, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"), "{{workdir}}"],
      },
    },
    tools: ["read_media_file"],
    stateless: true,
    files: "{{colour}}",
    limits: { turns: 2 },
    solution: [{ tool: "read_media_file", arguments: { path: "a.png" } }, { answer: "{{colour}}" }],
  }
  const folder = folderWith({
    "task.mjs": `let scored = 0
const run = () => ++scored <= ${solutions} || scored % 2 === 0
export default { ...${JSON.stringify(task)}, evaluators: [{ type: "function", run }] }`,
    "red/a.png": COLOURS.red,
    "blue/a.png": COLOURS.blue,
  })
  const ids = scripted([]).format.write({
    content: "",
    calls: [{ name: "read_media_file", arguments: '{"path": "a.png"}' }],
  })
  return { folder, texts: [String.fromCharCode(...ids.slice(0, -1)), "red", "blue"] }
}

const GAPS = `
model = hf.AutoModelForImageTextToText.from_pretrained(given["model"], dtype=torch.float32).eval()
processor = hf.AutoProcessor.from_pretrained(given["model"])
def gap(sequence, url):
    image = Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))
    plain = plain_logprobs(model, processor, sequence["promptIds"] + sequence["responseIds"], [image])
    pairs = zip(plain[len(sequence["promptIds"]) - 1 :], sequence["logprobs"], strict=True)
    return max(abs(theirs - ours) for theirs, ours in pairs if ours is not None)
result = []
for sequence in given["sequences"]:
    (media,) = sequence["media"]
    (other,) = set(given["urls"]) - {media["url"]}
    result.append({"same": gap(sequence, media["url"]), "other": gap(sequence, other)})`

/**
 * Takes one step on episodes that saw their picture. The engine's log-probabilities must be the trainer's, and those of
 * transformers on the saved model with the same picture, but not with the other.
 */
export async function expectToTrain({ folder }, settings) {
  const config = {
    steps: 1,
    groups: 2,
    groupSize: 5,
    sandbox: "process",
    environments: 2,
    sampling: { maxTokens: 48 },
    ...settings,
  }
  const out = join(folder, "run")
  const file = join(folderWith({ "settings.json": JSON.stringify(config) }), "settings.json")
  await summaryOf(tiltyard(["train", join(folder, "task.mjs"), "--config", file, "--out", out, "--json"]))
  const episodes = jsonLines((await tiltyard(["export", out])).stdout)
  const sequences = episodes
    .filter(({ split, step }) => split === "heldOut" && step === 1)
    .flatMap(({ sequences }) => sequences.filter(({ media }) => media.length === 1))
  const urls = Object.values(COLOURS).map(urlOf)
  const checked = await askVision(GAPS, { model: join(out, "model"), sequences, urls })

  const groups = Map.groupBy(
    episodes.filter(({ split }) => split === "train"),
    ({ group }) => group,
  ).values()
  const taught = [...groups].filter((group) => group.some(({ reward }) => reward !== group[0].reward)).flat()
  expect(taught.flatMap(({ sequences }) => sequences[0].media)).not.toEqual([])
  const [{ gradientNorm, maxLogprobGap }] = readLog(out, "steps")
  expect(gradientNorm).toBeGreaterThan(0)
  expect(maxLogprobGap).toBeLessThan(1e-3)
  expect(checked).not.toEqual([])
  for (const { same, other } of checked) {
    expect(same).toBeLessThan(1e-3)
    expect(other).toBeGreaterThan(Math.max(100 * same, 1e-4))
  }
}
