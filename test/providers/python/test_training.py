"""The trainer's numbers against transformers alone, and the folder that it leaves."""

import math

import pytest
import torch
from transformers import AutoModelForCausalLM

from tiltyard.local.objective import Objective
from tiltyard.local.policy import Policy
from tiltyard.local.prefix import Prefix
from tiltyard.local.scoring import Row, score
from tiltyard.local.trainer import Trainer
from tiltyard.local.weights import Refused

PROMPT = list(range(5, 45)) * 2
MASK = [1, 1, 0, 0, 1]
RESPONSES = [[1, 2, 7, 7, 4], [1, 9, 7, 7, 4], [6, 2, 8, 8, 5]]


def at_mask(values):
    return [value for value, sampled in zip(values, MASK, strict=True) if sampled]


def current(policy, response):
    with torch.no_grad():
        [(_, logprobs)] = score(policy, [Row(PROMPT, response, MASK)], 1.0, 1000)
    return logprobs.tolist()


def trainer_for(policy, lora_rank=4, top_layers=None, micro_batch_tokens=1000):
    policy.unfreeze(lora_rank, top_layers)
    return Trainer(policy, micro_batch_tokens, 0.9)


def fresh_rows(policy):
    good, _, bad = RESPONSES
    return [Row(PROMPT, good, MASK, 1.0, current(policy, good)), Row(PROMPT, bad, MASK, -1.0, current(policy, bad))]


def test_the_loss_is_clipped_as_ppo_clips_it():
    ratios = torch.tensor([1.0, 1.5, 0.5, 0.5, 1.5, 9.0])
    advantages = torch.tensor([2.0, 1.0, 1.0, -1.0, -1.0, -1.0])
    loss = Objective(clip_high=0.28).clipped(ratios.log(), advantages)
    assert loss.tolist() == pytest.approx([-2.0, -1.28, -0.5, 0.8, 1.5, 3.0])


@pytest.mark.parametrize("micro_batch_tokens", [10, 1000])
@pytest.mark.parametrize(
    ("importance", "weights"),
    [
        ("token", [[2.0, 0.5, 1.0], [1.5, 1.0, 1.0], [1.0, 1.0, 1.0]]),
        ("sequence", [[2.0] * 3, [1.5] * 3, [1.0] * 3]),
        # The ratio itself weighs the gradient, until it is clipped.
        ("off", [[0.0, 0.5, 1.0], [1.5, 1.0, 1.0], [1.0, 1.0, 1.0]]),
    ],
)
def test_the_gradient_is_that_of_each_sequence_alone_with_stale_tokens_weighed(
    policy, folder, plain_logprobs, micro_batch_tokens, importance, weights
):
    advantages, shares = [1.0, -0.5, 0.25], [0.05, 0.1, 0.02]
    ratios = [[6.0, 0.5, 1.0], [1.5, 1.0, 1.0], [1.0, 1.0, 1.0]]
    plain = AutoModelForCausalLM.from_pretrained(folder).eval()
    rows = []
    for response, advantage, share, ratio, weight in zip(RESPONSES, advantages, shares, ratios, weights, strict=True):
        logprobs = plain(torch.tensor([PROMPT + response])).logits[0, len(PROMPT) - 1 : -1].div(0.8).log_softmax(-1)
        (-advantage * share * torch.stack(at_mask(logprobs[range(5), response])) @ torch.tensor(weight)).backward()
        sampled = torch.tensor(at_mask(plain_logprobs(folder, PROMPT, response, 0.8))) - torch.tensor(ratio).log()
        rows.append(Row(PROMPT, response, MASK, advantage, sampled.tolist(), share, stale=2))
    expected = math.hypot(*(float(weight.grad.norm()) for weight in plain.parameters()))

    trainer = trainer_for(policy, 0, None, micro_batch_tokens)
    metrics = trainer.reinforce([rows], Objective(importance=importance), 1e-4, 0.8)
    assert metrics["gradientNorm"] == pytest.approx(expected, rel=1e-3)
    assert metrics["meanStaleGap"] == pytest.approx(math.log(6 * 2 * 1.5) / 6, abs=1e-4)
    assert metrics["truncatedShare"] == pytest.approx({"token": 1 / 9, "sequence": 3 / 9, "off": 0}[importance])
    assert metrics["maxLogprobGap"] < 1e-4


def groups_of(prompts):
    return [Row(prompt, response, MASK, 1.0, [None] * 3) for prompt in prompts for response in RESPONSES]


@pytest.mark.parametrize("folder", ["llama"], indirect=True)
@pytest.mark.parametrize(
    ("micro_batch_tokens", "expected"),
    [
        # The 80 that all begin with, 10 more of each prompt, and 4 of each response, of which two share their first.
        (1000, 80 + 2 * (10 + 11)),
        (105, 80 + 2 * (10 + 11)),
        # Each episode is a pass by itself, which starts at its prompt's last token.
        (10, 80 + 2 * (9 + 3 * 5)),
    ],
)
def test_an_update_computes_a_prompt_once_however_small_its_micro_batches(
    policy, count_tokens, micro_batch_tokens, expected
):
    trainer, computed = trainer_for(policy, 4, None, micro_batch_tokens), count_tokens(policy.model)
    trainer.reinforce([groups_of([PROMPT + [1] * 10, PROMPT + [2] * 10])], Objective(), 1e-4, 1.0)
    assert computed() == expected


@pytest.mark.parametrize("folder", ["llama", "qwen3", "gpt2", "mistral", "diffllama"], indirect=True)
@pytest.mark.parametrize("most_tokens", [10, 105, 1000])
def test_every_weights_gradient_is_as_if_no_prompt_were_shared(policy, folder, most_tokens):
    rows = groups_of([PROMPT, PROMPT + [1] * 10, PROMPT + [1] * 5 + [2] * 5, PROMPT[:30], [3]])
    plain = AutoModelForCausalLM.from_pretrained(folder).eval()
    for row in rows:
        logprobs = plain(torch.tensor([row.inputs])).logits[0, row.positions].log_softmax(-1)
        logprobs[range(3), row.targets].sum().backward()
    policy.unfreeze(0, None)
    for _, logprobs in score(policy, rows, 1.0, most_tokens):
        logprobs.sum().backward()
    for name, expected in plain.named_parameters():
        assert (policy.trainable[name].grad.cpu() - expected.grad).norm() < 1e-4 * expected.grad.norm(), name


@pytest.mark.parametrize("folder", ["llama"], indirect=True)
def test_a_prefix_adds_up_the_gradients_of_many_passes_in_bfloat16_too(policy):
    def gradient(passes):
        policy.model.zero_grad()
        with Prefix().extended(policy.model, PROMPT[:5]) as prefix:
            for slot, rows in list(prefix.stretches[0].items()) * passes:
                prefix.join(slot, rows[:0].bfloat16()).sum().backward()
        return policy.model.get_input_embeddings().weight.grad.float() / passes

    policy.model.bfloat16().requires_grad_()
    assert torch.equal(gradient(512), gradient(1))


def test_a_later_part_is_clipped_against_the_weights_before_the_first(policy):
    trainer = trainer_for(policy)
    metrics = trainer.reinforce([fresh_rows(policy), fresh_rows(policy)], Objective(0.01, 0.01), 1e-2, 1.0)
    assert 0 < metrics["clippedShare"] <= 0.5
    assert metrics["maxLogprobGap"] < 1e-4
    assert trainer.optimiser_steps == 2


@pytest.mark.parametrize("lora_rank", [4, 0])
def test_the_kl_term_measures_and_pulls_toward_the_policy_that_rl_began_with(policy, lora_rank):
    trainer = trainer_for(policy, lora_rank)
    trainer.imitate([Row(PROMPT, RESPONSES[1], MASK)], 1e-2)
    start = torch.tensor(current(policy, RESPONSES[0]))
    assert trainer.reinforce([fresh_rows(policy)], Objective(kl=1), 1e-3, 1.0)["kl"] == pytest.approx(0, abs=1e-6)

    apart = start - torch.tensor(current(policy, RESPONSES[0]))
    row = Row(PROMPT, RESPONSES[0], MASK, 0.0, current(policy, RESPONSES[0]))
    kls = [trainer.reinforce([[row]], Objective(kl=100), 2e-4, 1.0)["kl"] for _ in range(12)]
    assert kls[0] == pytest.approx(float((apart.exp() - apart - 1).mean()), rel=1e-2)
    assert min(kls) < kls[0] / 2


@pytest.mark.parametrize("lora_rank", [4, 0])
def test_a_restored_trainer_goes_on_exactly_as_the_first_does(policy, folder, tmp_path, lora_rank):
    first, rows, objective = trainer_for(policy, lora_rank), fresh_rows(policy), Objective(kl=0.5)
    for _ in range(2):
        first.reinforce([rows], objective, 1e-3, 1.0)
    first.checkpoint(tmp_path)
    other = Policy(folder, str(policy.model.device), full_precision=True)
    second = trainer_for(other, lora_rank)
    second.restore(tmp_path)

    assert second.reinforce([rows], objective, 1e-3, 1.0) == pytest.approx(
        first.reinforce([rows], objective, 1e-3, 1.0)
    )
    assert current(other, RESPONSES[0]) == pytest.approx(current(policy, RESPONSES[0]), abs=1e-5)
    with pytest.raises(Refused, match="other layers"):
        trainer_for(Policy(folder, "cpu", full_precision=True), lora_rank, 1).restore(tmp_path)


def test_a_wrong_token_shows_as_a_gap(policy):
    row = Row(PROMPT, RESPONSES[0], MASK, 1.0, current(policy, RESPONSES[2]))
    assert trainer_for(policy).reinforce([[row]], Objective(), 1e-4, 1.0)["meanLogprobGap"] > 0.1


@pytest.mark.parametrize(("lora_rank", "top_layers"), [(4, None), (4, 1), (0, None), (0, 1)])
def test_an_update_favours_the_better_episode_and_saves_as_a_plain_model(
    policy, folder, plain_logprobs, tmp_path, lora_rank, top_layers
):
    trainer = trainer_for(policy, lora_rank, top_layers)
    good, _, bad = RESPONSES
    rows = fresh_rows(policy)
    saved = tmp_path / "model"
    policy.save(saved)
    trainer.reinforce([rows], Objective(), 1e-3, 1.0)
    for left_by_a_kill in ("model.partial", "model.previous"):
        (tmp_path / left_by_a_kill / "half").mkdir(parents=True)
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
    trainer = trainer_for(policy)
    start = -sum(current(policy, RESPONSES[0])) / 3
    losses = [trainer.imitate([Row(PROMPT, RESPONSES[0], MASK)], 1e-2)["loss"] for _ in range(8)]
    assert losses[0] == pytest.approx(start, abs=1e-4)
    assert losses[-1] < start / 2


def test_a_token_that_was_never_sampled_trains_with_no_weight_and_is_in_no_gap(policy, folder):
    response = RESPONSES[0]
    plain = AutoModelForCausalLM.from_pretrained(folder).eval()
    logprobs = plain(torch.tensor([PROMPT + response])).logits[0, len(PROMPT) - 1 : -1].log_softmax(-1)
    own = logprobs[range(5), response]
    (-own @ torch.tensor([1.5, 1.5, 1, 1, 1.5])).backward()
    given = [value - math.log(1.5) if sampled else None for value, sampled in zip(own.tolist(), MASK, strict=True)]
    row = Row(PROMPT, response, [1] * 5, 1.0, given)
    metrics = trainer_for(policy, 0).reinforce([[row]], Objective(), 1e-4, 1.0)
    expected = math.hypot(*(float(weight.grad.norm()) for weight in plain.parameters()))
    assert metrics["gradientNorm"] == pytest.approx(expected, rel=1e-3)
    assert metrics["meanLogprobGap"] == pytest.approx(math.log(1.5), abs=1e-4)
