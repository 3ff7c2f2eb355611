"""slime's real `generate_rollout` with our functions: oversampling, its filter, abort and partial rollout."""

import itertools
import json

import pytest
from slime_world import SMOL, Hold, Service, call, logprob_of, until
from without_gpus import Manager, parse

from tiltyard.adapters import slime_playing

FLAGS = f"""
--custom-generate-function-path tiltyard.adapters.slime.generate --hf-checkpoint {SMOL} --colocate --num-rollout 9
--custom-reward-post-process-path tiltyard.adapters.slime.post_process_rewards --rollout-max-response-len 500
--dynamic-sampling-filter-path slime.rollout.filter_hub.dynamic_sampling_filters.check_reward_nonzero_std
--rollout-batch-size 1 --n-samples-per-prompt 3 --over-sampling-batch-size 4
"""


@pytest.mark.parametrize("is_partial", [False, True])
def test_oversampling_aborts_what_is_left(tmp_path, monkeypatch, request, is_partial):
    service = Service(tmp_path, "--environments", "24", "--config", write(tmp_path / "s.json", {"stages": {"run": 24}}))
    request.addfinalizer(service.stop)
    monkeypatch.setenv("TILTYARD_URL", service.url)
    monkeypatch.setattr(slime_playing, "_parked", {})
    monkeypatch.setattr("slime.utils.misc.SingletonMeta._instances", {})
    rows = write(tmp_path / "rows.jsonl", *({"input": f"t/{row}"} for row in range(8)))
    args, _ = parse([*FLAGS.split(), "--prompt-data", rows, *(["--partial-rollout"] if is_partial else [])])

    # Row 0 has equal rewards beside a fault, and is dropped. Row 1 is stuck in the engine, and row 2 in a tool.
    ones, mixed = iter(["1", "1"]), iter(["1", "0.5"])

    def say(row, turn, _):
        if row == 3:
            until(lambda: len(manager.router.held) == 3 and service.count("wait") == 3)
            until(lambda: sum(each["task"] == "t/0" for each in service.episodes()) == 3)
            return next(mixed, "7")
        return [next(ones, "7") if row == 0 else "", Hold("0.") if turn else call("count"), call("wait")][row]

    manager = Manager(args, say)
    request.addfinalizer(manager.router.stop)
    batch = manager.generate(0)
    assert sorted(batch["raw_reward"]) == [0.5, 0.75, 1]
    assert sorted(batch["rewards"]) == pytest.approx([-0.7071, 0, 0.7071], abs=1e-4)
    assert sorted(map(sum, batch["loss_masks"])) == [0, 2, 4]
    assert batch["sample_indices"] == [9, 10, 11]
    if not is_partial:
        until(lambda: [each["stop"] for each in service.episodes()].count("cancelled") == 6)
        until(lambda: service.count("cleanup") == service.count("prepare"))
        return

    assert manager.data_source.get_buffer_length() == 2
    digits, manager.router.version = iter("123"), 2
    manager.router.say = lambda row, *_: f"0.{next(digits)}" if row == 1 else Hold("")
    batch = manager.generate(1)
    assert (batch["sample_indices"], sorted(batch["raw_reward"])) == ([3, 4, 5], [0.1, 0.2, 0.3])
    for tokens, mask, logprobs in zip(batch["tokens"], batch["loss_masks"], batch["rollout_log_probs"], strict=True):
        sampled = list(itertools.compress(tokens[-len(mask) :], mask))
        assert manager.router.tokenizer.decode(sampled).startswith(f"{call('count')}<|im_end|>0.")
        assert list(itertools.compress(logprobs, mask)) == list(map(logprob_of, sampled))
    assert service.count("wait") == 3
    assert not any(each["stop"] == "cancelled" and each["task"] in ("t/1", "t/2") for each in service.episodes())


def write(file, *lines):
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return str(file)
