"""Sampling and training with pixels, on each family of vision models."""

import base64
from dataclasses import replace

import pytest
import torch
from tiny_vision import build, data_url, noise, placeholder_of, plain_logprobs
from transformers import AutoModelForImageTextToText, AutoProcessor

from tiltyard.local.vision import FAMILIES
from tiltyard.local.worker import Worker
from tiltyard.protocol import Media

WIDE, TALL, OTHER = noise(120, 60), noise(56, 170, 1), noise(120, 60, 2)


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.processor = AutoProcessor.from_pretrained(folder)
        adapting, training = {"lora_rank": 4, "top_layers": None}, {"micro_batch_tokens": 512, "momentum": 0.9}
        self.worker = Worker(set(), str(folder), 0, "cpu", adapting, training)
        self.asked = 0

    def encode(self, *pieces):
        ids, media, placeholder = [], [], placeholder_of(self.processor)
        for piece in pieces:
            if isinstance(piece, str):
                ids += self.processor.tokenizer.encode(piece)
                continue
            span = self.processor(text=[placeholder], images=[piece])["input_ids"][0]
            media.append(Media(data_url(piece), len(ids), len(span), self.processor.tokenizer.encode(placeholder)))
            ids += list(span)
        return ids, media

    def ask(self, *requests):
        replies = []
        for method, params in requests:
            self.asked += 1
            self.worker.accept({"id": self.asked, "method": method, "params": params}, replies.append)
        while len(replies) < len(requests):
            self.worker.sample(replies.append)
        return [each.get("result", each) for each in sorted(replies, key=lambda each: each["id"])]

    def sample(self, *prompts):
        # As Tiltyard does, stop at a token that could pass for an image's.
        stop_ids = self.processor.tokenizer.all_special_ids
        common = {"max_tokens": 6, "stop_ids": stop_ids, "seed": 5}
        return self.ask(
            *[("generate", common | {"prompt": ids, "media": [*map(vars, media)]}) for ids, media in prompts]
        )

    def reinforce(self, ids, media, sampled, after=()):
        row = {
            "prompt": ids,
            "response": [*sampled["ids"], *after],
            "mask": [1] * len(sampled["ids"]) + [0] * len(after),
            "logprobs": sampled["logprobs"],
            "media": [vars(each) | {"url": number} for number, each in enumerate(media)],
        }
        update = {"parts": [[row]], "step": 1, "objective": {}, "learning_rate": 0.01, "temperature": 1.0}
        images = [("image", {"number": number, "url": each.url}) for number, each in enumerate(media)]
        return self.ask(*images, ("reinforce", update))[-1]

    def plain(self, folder, ids, sampled, images):
        model = AutoModelForImageTextToText.from_pretrained(folder).eval()
        return plain_logprobs(model, AutoProcessor.from_pretrained(folder), ids + sampled["ids"], images)[
            len(ids) - 1 :
        ]


def bench_for(kind, folder):
    build(kind, folder)
    return Bench(folder)


@pytest.mark.parametrize("kind", sorted(FAMILIES))
def test_samples_trains_and_saves_as_transformers_reads_the_pixels(kind, tmp_path):
    bench = bench_for(kind, tmp_path / "model")
    shown = [("See", WIDE, "and", TALL, "now"), ("Text alone",), ("A longer start", OTHER, "?")]
    prompts = [bench.encode(*pieces) for pieces in shown]
    # The text is sampled by itself too, since a model may keep an offset of positions from its last images.
    results = [*bench.sample(*prompts), *bench.sample(prompts[1])]
    for at, sampled in zip([0, 1, 2, 1], results, strict=True):
        images = [each for each in shown[at] if not isinstance(each, str)]
        assert sampled["logprobs"] == pytest.approx(
            bench.plain(bench.folder, prompts[at][0], sampled, images), abs=1e-3
        )

    ids, media = prompts[0]
    blind = bench.plain(bench.folder, ids, results[0], [OTHER, TALL])
    assert results[0]["logprobs"] != pytest.approx(blind, abs=5e-3)
    update = bench.reinforce(ids, media, results[0])
    assert update["maxLogprobGap"] < 1e-3 and update["gradientNorm"] > 0

    trained, text = bench.sample(prompts[0], prompts[1])
    bench.ask(("save", {"folder": str(tmp_path / "saved")}))
    assert trained["logprobs"] == pytest.approx(bench.plain(tmp_path / "saved", ids, trained, [WIDE, TALL]), abs=1e-3)
    assert trained["logprobs"] != pytest.approx(bench.plain(bench.folder, ids, trained, [WIDE, TALL]), abs=1e-3)
    assert bench.reinforce(*prompts[1], text)["maxLogprobGap"] < 1e-3


@pytest.fixture
def bench(tmp_path):
    return bench_for("qwen2_5_vl", tmp_path)


def test_refuses_a_span_that_the_processor_would_not_write_and_changes_nothing(bench):
    ids, (image,) = bench.encode("See", WIDE, "now")
    short = ids[: image.start + 1] + ids[image.start + 2 :], [replace(image, length=image.length - 1)]
    swapped = ids, [replace(image, url=data_url(TALL))]
    *refusals, sampled = bench.sample(short, swapped, (ids, []), (ids, [image, image]), (ids, [image]))
    for refusal, why in zip(refusals, ["processor", "processor", "outside every", "overlap"], strict=True):
        assert why in refusal["error"]
    assert "processor" in bench.reinforce(*short, sampled)["error"]
    assert bench.sample((ids, [image]))[0]["logprobs"] == pytest.approx(sampled["logprobs"], abs=1e-5)


def test_trains_on_an_episode_that_ends_on_an_image_or_on_a_sampled_image_token(bench):
    ids, media = bench.encode("See", WIDE, "now")
    (sampled,) = bench.sample((ids, media))
    after, (last,) = bench.encode(TALL)
    last = replace(last, start=len(ids) + len(sampled["ids"]))
    assert bench.reinforce(ids, [*media, last], sampled, after)["maxLogprobGap"] < 1e-3
    stray = {"ids": [70, bench.processor.image_token_id], "logprobs": [-5.0, -5.0]}
    assert bench.reinforce(ids, media, stray)["gradientNorm"] > 0


def test_an_image_that_cannot_be_decoded_is_blank_and_no_failure(bench):
    ids, (first, second) = bench.encode("See", WIDE, TALL)
    head, _, body = first.url.partition(",")
    broken = replace(first, url=f"{head},{base64.b64encode(base64.b64decode(body)[:200]).decode()}")
    (sampled,) = bench.sample((ids, [broken, second]))
    assert torch.tensor(sampled["logprobs"]).isfinite().all()
    assert bench.reinforce(ids, [broken, second], sampled)["maxLogprobGap"] < 1e-3
