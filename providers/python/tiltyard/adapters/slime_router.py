"""Turns as slime's SGLang router takes them, and images as its trainer does."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from slime.utils import http_utils

from tiltyard.adapters.stops import for_sglang
from tiltyard.protocol import Sequence, Turn

#: A router answers 5xx while a worker restarts. Asking again here spares the episode's tool calls.
TRIES, RETRY_SECONDS = 30, 1.0
CONTEXT_FULL = (
    "longer than the model's context length",
    "maximum context length",
    "exceeds the maximum allowed length",
)


class EngineError(Exception):
    """A fault of the engine."""


@dataclass(frozen=True)
class Piece:
    """What one request added to a turn. With no ids and no abort, there was no room for more."""

    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    weight_version: str | None = None
    version: int | None = None
    abort: str | None = None


@dataclass(frozen=True)
class Router:
    args: Any
    session: str | None
    sampling_params: dict[str, Any]
    #: The version of the weights that slime began with.
    first_version: int

    async def sample(self, turn: Turn, so_far: list[int], state: Any) -> Piece:
        """Goes on from the ids that an aborted request for this turn gave."""
        if len(so_far) >= turn.max_tokens or (so_far and so_far[-1] in turn.stop_ids):
            return Piece()
        url = f"http://{self.args.sglang_router_ip}:{self.args.sglang_router_port}/generate"
        is_sticky = self.session and getattr(self.args, "router_policy", None) == "consistent_hashing"
        headers = {"X-SMG-Routing-Key": self.session} if is_sticky else None
        for tries_left in reversed(range(TRIES)):
            try:
                # slime's own retries would repeat a refusal for a minute, and go on after an abort.
                reply = await http_utils.post(url, self._payload(turn, so_far), max_retries=1, headers=headers)
                break
            except Exception as error:
                response = getattr(error, "response", None)
                why = repr(error) if response is None else f"{response.status_code} {response.text}"
                if any(words in why for words in CONTEXT_FULL):
                    return Piece()
                if not tries_left or (response is not None and response.status_code == 400):
                    raise EngineError(f"slime's router failed: {why}") from error
            await asyncio.sleep(RETRY_SECONDS)
            if state.aborted:
                return Piece(abort="")
        try:
            return self._read(reply["meta_info"], len(turn.prompt_ids) + len(so_far))
        except (KeyError, IndexError, TypeError) as error:
            raise EngineError(f"slime's router gave no tokens: {str(reply)[:300]}") from error

    def _payload(self, turn: Turn, so_far: list[int]) -> dict[str, Any]:
        ids = turn.with_placeholders() + so_far
        # The format says where a turn ends.
        own = {key: value for key, value in self.sampling_params.items() if key not in ("stop", "custom_params")}
        sampling = own | {"max_new_tokens": turn.max_tokens - len(so_far), "stop_token_ids": turn.stop_ids}
        sampling |= {"temperature": turn.temperature, "top_p": turn.top_p, **for_sglang(turn.stops)}
        if "sampling_seed" in own:
            sampling["sampling_seed"] = turn.seed
        images = {"image_data": [image.url for image in turn.media]} if turn.media else {}
        return {"input_ids": ids, "sampling_params": sampling, "return_logprob": True, **images}

    def _read(self, meta: dict[str, Any], prompt_length: int) -> Piece:
        finish, sampled = meta["finish_reason"], meta.get("output_token_logprobs") or []
        abort = str(finish.get("message") or "") if finish["type"] == "abort" else None
        if abort and any(words in abort for words in CONTEXT_FULL):
            return Piece()
        if (abort is None and not sampled) or any(each[0] is None for each in sampled):
            raise EngineError("SGLang gave no log-probabilities.")
        if sampled and meta["prompt_tokens"] != prompt_length:
            raise EngineError(f"SGLang made {meta['prompt_tokens']} tokens of a prompt of {prompt_length}.")
        named = meta.get("weight_version")
        return Piece([each[1] for each in sampled], [each[0] for each in sampled], named, self._version(named), abort)

    def _version(self, named: str | None) -> int | None:
        """slime counts the times that it has sent weights since it started, the first time included."""
        if not (named and named.isdigit()):
            return None
        interval = 1 if getattr(self.args, "colocate", False) else getattr(self.args, "update_weights_interval", 1)
        return max(self.first_version, (self.first_version // interval + int(named) - 1) * interval)


def train_inputs(processor: Any, sequence: Sequence) -> dict[str, Any]:
    """The processor's tensors for a sequence's images."""
    from slime.utils.processing_utils import build_processor_kwargs

    from tiltyard.images import open_image

    if processor is None:
        raise ValueError("An episode has an image, and slime found no processor in --hf-checkpoint.")
    images = [open_image(image.url) for image in sequence.media]
    text = "".join(processor.tokenizer.decode(image.placeholder_ids) for image in sequence.media)
    inputs = processor(text=text, **build_processor_kwargs({"images": images}))
    ids = sequence.prompt_ids + sequence.response_ids
    spans = Counter(each for image in sequence.media for each in ids[image.start : image.start + image.length])
    [(token, count)] = spans.most_common(1)
    if (made := list(inputs["input_ids"][0]).count(token)) != count:
        raise ValueError(f"slime's processor makes {made} tokens of an episode's images, and Tiltyard made {count}.")
    return {key: value for key, value in inputs.items() if key not in ("input_ids", "attention_mask")}
