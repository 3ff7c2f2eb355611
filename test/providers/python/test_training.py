"""The trainer's numbers against transformers alone, and the folder that it leaves."""

import math

import pytest
import torch
from transformers import AutoModelForCausalLM

from tiltyard.local.scoring import Row, score
from tiltyard.local.trainer import Trainer, clipped_loss

PROMPT = list(range(5, 45)) * 2
MASK = [1, 1, 0, 0, 1]
RESPONSES = [[1, 2, 7, 7, 4], [1, 9, 7, 7, 4], [6, 2, 8, 8, 5]]


def at_mask(values):
    return [value for value, sampled in zip(values, MASK, strict=True) if sampled]


def current(policy, response):
    with torch.no_grad():
        [(_, logprobs)] = score(policy, [Row(PROMPT, response, MASK)], 1.0, 1000)
    return logprobs.tolist()


def test_the_loss_is_clipped_as_ppo_clips_it():
    ratios = torch.tensor([1.0, 1.5, 0.5, 0.5, 1.5, 9.0])
    advantages = torch.tensor([2.0, 1.0, 1.0, -1.0, -1.0, -1.0])
    loss = clipped_loss(ratios.log(), torch.zeros(6), advantages)
    assert loss.tolist() == pytest.approx([-2.0, -1.2, -0.5, 0.8, 1.5, 3.0])


@pytest.mark.parametrize("micro_batch_tokens", [10, 1000])
def test_the_gradient_is_that_of_each_sequence_alone(policy, folder, plain_logprobs, micro_batch_tokens):
    advantages = [1.0, -0.5, 0.25]
    plain = AutoModelForCausalLM.from_pretrained(folder).eval()
    for response, advantage in zip(RESPONSES, advantages, strict=True):
        logprobs = plain(torch.tensor([PROMPT + response])).logits[0, len(PROMPT) - 1 : -1].div(0.8).log_softmax(-1)
        (-advantage * sum(at_mask(logprobs[range(5), response])) / 20).backward()
    expected = math.hypot(*(float(weight.grad.norm()) for weight in plain.parameters()))

    rows = [
        Row(PROMPT, response, MASK, advantage, at_mask(plain_logprobs(folder, PROMPT, response, 0.8)))
        for response, advantage in zip(RESPONSES, advantages, strict=True)
    ]
    metrics = Trainer(policy, 0, None, micro_batch_tokens, 0.9).reinforce(rows, 1e-4, 0.8, 20)
    assert metrics["gradientNorm"] == pytest.approx(expected, rel=1e-3)
    assert metrics["maxLogprobGap"] < 1e-4


def test_a_wrong_token_shows_as_a_gap(policy):
    row = Row(PROMPT, RESPONSES[0], MASK, 1.0, current(policy, RESPONSES[2]))
    assert Trainer(policy, 4, None, 1000, 0.9).reinforce([row], 1e-4, 1.0, 3)["meanLogprobGap"] > 0.1


@pytest.mark.parametrize(("lora_rank", "top_layers"), [(4, None), (4, 1), (0, None), (0, 1)])
def test_an_update_favours_the_better_episode_and_saves_as_a_plain_model(
    policy, folder, plain_logprobs, tmp_path, lora_rank, top_layers
):
    trainer = Trainer(policy, lora_rank, top_layers, 1000, 0.9)
    good, _, bad = RESPONSES
    rows = [Row(PROMPT, good, MASK, 1.0, current(policy, good)), Row(PROMPT, bad, MASK, -1.0, current(policy, bad))]
    saved = tmp_path / "model"
    policy.save(saved)
    trainer.reinforce(rows, 1e-3, 1.0, 6)
    policy.save(saved)

    assert sum(current(policy, good)) > sum(rows[0].logprobs) + 0.01
    assert sum(current(policy, bad)) < sum(rows[1].logprobs) - 0.01
    assert at_mask(plain_logprobs(saved, PROMPT, good)) == pytest.approx(current(policy, good), abs=1e-4)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (saved / "tokenizer.json").exists()

    before, after = (AutoModelForCausalLM.from_pretrained(path).state_dict() for path in (folder, saved))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert any(".0." in name for name in changed) == (top_layers is None)


def test_imitation_lowers_the_loss_at_mask_1(policy):
    trainer = Trainer(policy, 4, None, 1000, 0.9)
    start = -sum(current(policy, RESPONSES[0])) / 3
    losses = [trainer.imitate([Row(PROMPT, RESPONSES[0], MASK)], 1e-2)["loss"] for _ in range(8)]
    assert losses[0] == pytest.approx(start, abs=1e-4)
    assert losses[-1] < start / 2
