"""Sharing prefixes, guessing ahead and batching change neither what is sampled nor its log-probability."""

import math
import random
from collections import Counter
from dataclasses import replace

import pytest
import torch

from tiltyard.local.generation import Generation, Stops
from tiltyard.local.padded_sampler import PaddedSampler
from tiltyard.local.tree_sampler import TreeSampler

STOP = 3


def sampler_for(policy, capacity=None):
    if policy.shares_prefixes:
        return TreeSampler(policy.model, capacity)
    return PaddedSampler(policy.model, policy.context_length)


def requests(count=20, temperature=0.7):
    draw = random.Random(0)
    shared = draw.choices(range(48), k=70)
    prompts = [shared[: draw.choice([1, 40, 70])] + draw.choices(range(48), k=draw.randrange(3)) for _ in range(count)]
    return [Generation(at, prompt, 5 + at % 9, [STOP], at, temperature) for at, prompt in enumerate(prompts)]


def finish(sampler, generations):
    for generation in generations:
        sampler.submit(generation)
    done = []
    while sampler.busy:
        done += sampler.step()
    return sorted(done, key=lambda each: each.id)


def test_a_model_shares_prefixes_unless_it_has_a_window(policy):
    assert policy.shares_prefixes == (policy.model.config.model_type != "mistral")


@pytest.mark.parametrize("folder", ["llama", "qwen3", "gpt2", "mistral", "diffllama"], indirect=True)
@pytest.mark.parametrize("capacity", [None, 120])
def test_logprobs_are_those_of_transformers(policy, folder, plain_logprobs, capacity):
    done = finish(sampler_for(policy, capacity), requests())
    assert [each.id for each in done] == list(range(20))
    for each in done:
        assert each.logprobs == pytest.approx(plain_logprobs(folder, each.prompt, each.ids, 0.7), abs=1e-4)
        assert STOP not in each.ids[:-1]
        assert each.ids[-1] == STOP or len(each.ids) == each.max_tokens


def test_a_sample_depends_on_neither_its_batch_nor_what_was_sampled_before(policy):
    alone = [finish(sampler_for(policy), [each])[0].ids for each in requests(6, 0.2)]
    sampler = sampler_for(policy)
    # After three rounds the tree sampler trusts its drafts.
    for _ in range(5):
        sampler.forget()
        assert [each.ids for each in finish(sampler, requests(6, 0.2))] == alone


def test_a_request_ends_on_the_token_that_completes_a_stop_string(policy):
    def decode(ids):
        return "".join(f"<{each}>" for each in ids)

    sampler, whole = sampler_for(policy), [each.ids for each in finish(sampler_for(policy), requests(9, 0.2))]
    strings = [decode(ids[1:4])[1:-1] for ids in whole[::2] if len(ids) > 4]
    ends = [next((n for n in range(len(ids)) if any(s in decode(ids[:n]) for s in strings)), None) for ids in whole]
    assert any(ends)
    # After three rounds the tree sampler trusts its drafts, which run past the stop.
    for _ in range(3):
        finish(sampler, requests(9, 0.2))
    stopping = [replace(each, stops=Stops(strings, decode)) for each in requests(9, 0.2)]
    assert [each.ids for each in finish(sampler, stopping)] == [ids[:n] for ids, n in zip(whole, ends, strict=True)]


def test_a_cancelled_request_is_dropped(policy):
    sampler = sampler_for(policy)
    first, second = requests(2)
    sampler.submit(first)
    sampler.cancel(first.id)
    assert finish(sampler, [second]) == [second]


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [(1, 1, [0.6, 0.3, 0.1]), (0.5, 1, [36 / 46, 9 / 46, 1 / 46]), (1, 0.8, [2 / 3, 1 / 3, 0]), (0, 1, [1, 0, 0])],
)
def test_tokens_are_drawn_as_often_as_their_logprobs_say(temperature, top_p, expected):
    generation = Generation(0, [0], 1, [], 0, temperature, top_p)
    cumulative = generation.cumulative(torch.tensor([0.6, 0.3, 0.1]).log())
    counts = Counter(generation.draw(cumulative) for _ in range(4000))
    assert [counts[token] / 4000 for token in range(3)] == pytest.approx(expected, abs=0.025)
    assert generation.logprobs == pytest.approx([math.log(expected[token]) for token in generation.ids], abs=1e-6)


def test_logits_that_are_not_finite_stop_the_sampler():
    generation = Generation(0, [0], 1, [], 0)
    with pytest.raises(FloatingPointError, match="learning rate"):
        generation.draw(generation.cumulative(torch.tensor([math.nan, 0.0])))


@pytest.mark.parametrize("folder", ["llama"], indirect=True)
def test_neither_a_groups_prompt_nor_an_earlier_turn_is_computed_twice(policy, count_tokens):
    sampler, computed = TreeSampler(policy.model), count_tokens(policy.model)
    episodes = [[*range(5, 45), group] for group in (1, 2) for _ in range(4)]
    for turn in range(3):
        asked = [Generation(at, ids, 4, [], 10 * turn + at) for at, ids in enumerate(episodes)]
        fed = [each.prompt + each.ids[:-1] for each in finish(sampler, asked)]
        episodes = [[*each.prompt, *each.ids, 7, 8, 9] for each in asked]
    assert computed() == len({tuple(ids[:end]) for ids in fed for end in range(1, len(ids) + 1)})
