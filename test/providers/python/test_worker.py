"""Weights that pass from a trainer's worker to one that is sampling, and what a checkpoint may claim."""

import pytest

from tiltyard.local.worker import Worker

PROMPT = list(range(5, 25))
ADAPTING = {"lora_rank": 4, "top_layers": None}
ROW = {"prompt": PROMPT, "response": [1, 2, 3], "mask": [1, 1, 1], "logprobs": [-3.0] * 3}
UPDATE = {"parts": [[ROW]], "objective": {}, "learning_rate": 0.02, "temperature": 1.0}


def ask(worker, method, **params):
    replies = []
    worker.accept({"id": 7, "method": method, "params": params}, replies.append)
    return replies[0] if replies else None


def trainer_on(folder, cancelled=()):
    return Worker(set(cancelled), str(folder), 0, None, ADAPTING, {"micro_batch_tokens": 1000, "momentum": 0.9})


def test_a_request_goes_on_across_new_weights_and_each_token_says_whose_it_is(folder, tmp_path, plain_logprobs):
    trainer, sampler = trainer_on(folder), Worker(set(), str(folder), 1, None, ADAPTING)
    ask(trainer, "reinforce", step=1, **UPDATE)
    ask(trainer, "export", file=str(tmp_path / "weights"))
    ask(trainer, "save", folder=str(tmp_path / "model"))

    replies = []
    ask(sampler, "generate", prompt=PROMPT, max_tokens=8, stop_ids=[], seed=0)
    # A padded batch runs to its end, so there the weights change only between requests.
    early = 3 if sampler.describe()["sharesPrefixes"] else 0
    for _ in range(early):
        sampler.sample(replies.append)
    assert "error" not in ask(sampler, "publish", version=1, file=str(tmp_path / "weights"))
    while not replies:
        sampler.sample(replies.append)

    result = replies[0]["result"]
    old, new = (plain_logprobs(each, PROMPT, result["ids"]) for each in (folder, tmp_path / "model"))
    assert result["versions"] == [0] * early + [1] * (8 - early)
    assert result["logprobs"] == pytest.approx(old[:early] + new[early:], abs=1e-4)
    assert old[early:] != pytest.approx(new[early:], abs=1e-2)


def test_a_checkpoint_is_never_of_later_weights_than_it_says(folder, tmp_path):
    cancelled = trainer_on(folder, [7])
    assert ask(cancelled, "reinforce", step=1, **UPDATE)["error"] == "cancelled"
    assert "error" not in ask(cancelled, "checkpoint", folder=str(tmp_path), step=0)

    finished = trainer_on(folder)
    ask(finished, "reinforce", step=1, **UPDATE)
    assert ask(finished, "checkpoint", folder=str(tmp_path), step=0)["error"] == "the weights are past step 0"
    assert "No such file" in ask(finished, "checkpoint", folder=str(tmp_path / "absent"), step=1)["error"]
