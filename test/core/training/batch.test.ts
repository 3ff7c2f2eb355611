/** Advantages and shares of the loss, against figures worked out from veRL's formulas. */
import { expect, it } from "vitest"
import { Settings } from "../../../core/run/settings.ts"
import { algorithms } from "../../../core/training/algorithms.ts"
import { makeBatch } from "../../../core/training/batch.ts"

/** Each episode is a reward, then how many of its tokens were sampled, and of how many. */
const group = (name, ...episodes) => ({
  tokenLimit: 100,
  episodes: episodes.map(([reward, sampled = 2, length = sampled + 1, stop = "answered"]) => ({
    group: name,
    reward,
    stop,
    sequences: [{ mask: new Uint8Array(length).fill(1, 0, sampled), responseIds: new Int32Array(length) }],
  })),
})
const column = (groups, settings, key) => makeBatch(groups, Settings.parse(settings)).rows.map((row) => row[key])
const near = (values) => values.map((value) => expect.closeTo(value, 6))

it.for([
  ["grpo", [1.499997, -0.499999]],
  ["dapo", [1.499997, -0.499999]],
  ["dr_grpo", [0.75, -0.25]],
  ["rloo", [1, -1 / 3]],
])("%s gives veRL's advantages, and none to equal rewards or to a group of one", ([name, [best, other]]) => {
  const { advantages } = algorithms[name]
  expect(advantages([1, 0, 0, 0])).toEqual(near([best, other, other, other]))
  expect(advantages([0.1, 0.1, 0.1])).toEqual([0, 0, 0])
  expect(advantages([1])).toEqual([0])
})

const groups = [group("a", [1, 2], [null, 50], [0, 6]), group("b", [1, 1], [1, 1], [null])]

it("keeps a fault out of its group's mean and out of the batch, and skips groups with equal rewards", () => {
  expect(column(groups, {}, "advantage")).toEqual(near([1, -1].map((sign) => sign * (Math.SQRT1_2 - 1e-6))))
})

it.for([
  [{}, [1 / 10, 1 / 10]],
  [{ lossAggregation: "seq-mean-token-mean" }, [1 / 8, 1 / 24]],
  [{ algorithm: "dr_grpo", sampling: { maxTokens: 50 } }, [1 / 200, 1 / 200]],
  // DAPO drops a group of equal rewards, where the others count its tokens.
  [{ algorithm: "dapo" }, [1 / 8, 1 / 8]],
  // A row with no advantage still has a KL term.
  [{ kl: 0.01 }, Array(4).fill(1 / 10)],
])("shares the loss under %j", ([settings, shares]) => {
  expect(column(groups, settings, "share")).toEqual(near(shares))
})

it("takes DAPO's penalty off an overlong episode's advantage, and leaves its reward", () => {
  const long = [group("a", [1, 2, 80], [1, 2, 90], [1, 2, 100], [1, 2, 10, "token_limit"], [0])]
  const settings = { algorithm: "dr_grpo", overlongPenalty: 1 }
  expect(column(long, settings, "advantage")).toEqual(near([1, 0.5, 0, 0, 0].map((shaped) => shaped - 0.3)))
  expect(column(long, settings, "reward")).toEqual([1, 1, 1, 1, 0])
})

it("deals whole groups into mini-batches, none of them empty", () => {
  const three = ["a", "b", "c"].map((name) => group(name, [1], [0]))
  expect(column(three, { miniBatches: 2 }, "part")).toEqual([0, 0, 1, 1, 0, 0])
  expect(column(three, { miniBatches: 9 }, "share")).toEqual(near(Array(6).fill(1 / 4)))
})

it("masks an unfinished episode's loss, and keeps it in its group's mean", () => {
  const played = [group("a", [1, 2], [0, 6], [0, 9, 9, "token_limit"], [0, 9, 9, "turn_limit"])]
  const settings = { algorithm: "rloo", maskUnfinished: true }
  expect(column(played, settings, "advantage")).toEqual(near([1, -1 / 3]))
  expect(column(played, settings, "share")).toEqual(near([1 / 8, 1 / 8]))
})

it("masks an episode in which no call worked and the policy marked no answer", () => {
  const [said, shown] = ["assistant", "tool"].map((role) => (content) => ({ role, content }))
  const own = [[[said("4")]], [[said("\\boxed{4}")]], [[said(""), shown("")]], [[said(""), shown("\\boxed{4}")], 1]]
  const played = group("a", [0], [1], [2], [3])
  played.episodes.forEach((episode, at) => {
    const [messages, toolErrors = 0] = own[at]
    Object.assign(episode, { toolErrors, messages: [said("\\boxed{1}"), { role: "user", content: "" }, ...messages] })
  })
  expect(column([played], { maskVoid: true }, "reward")).toEqual([1, 2])
})

it("trains on observations but not on their images, with the local trainer alone", () => {
  const played = group("a", [1, 1, 5], [0, 1, 5])
  for (const { sequences } of played.episodes)
    Object.assign(sequences[0], { promptIds: new Int32Array(3), media: [0, 5].map((start) => ({ start, length: 2 })) })
  expect(column([played], { trainOnObservations: true }, "mask")[0]).toEqual(Uint8Array.of(1, 1, 0, 0, 1))
  expect(column([played], { trainOnObservations: true }, "share")).toEqual(near([1 / 6, 1 / 6]))
  expect(played.episodes[0].sequences[0].mask).toEqual(Uint8Array.of(1, 0, 0, 0, 0))
  expect(() => Settings.parse({ trainOnObservations: true, trainer: "verl" })).toThrow(/only for the local trainer/)
})
