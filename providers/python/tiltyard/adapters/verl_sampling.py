"""Samples the turns of one episode on veRL's engines."""

import asyncio
import re
import time
import uuid
from typing import Any

from PIL import Image

from tiltyard.adapters.stops import for_sglang, for_vllm
from tiltyard.images import open_image
from tiltyard.protocol import Generation, Media, ServiceError, Turn


class Sampler:
    def __init__(self, config: Any, server_manager: Any, sampling: dict[str, Any]) -> None:
        self._config, self._rollout = config, config.actor_rollout_ref.rollout
        self._servers = server_manager
        self._sampling = sampling
        self._session = uuid.uuid4().hex
        self._images: dict[str, Image.Image] = {}
        self._prompt_length = 0
        #: The newest version of the weights that it knows of, and how long it has waited for the engines.
        self.newest = 0
        self.seconds = 0.0

    async def generate(self, turn: Turn) -> Generation | None:
        if turn.number == 1:
            self._prompt_length = len(turn.prompt_ids)
        if self._prompt_length > self._rollout.prompt_length:
            limit = self._rollout.prompt_length
            raise ValueError(f"The prompt has more than {limit} tokens. Raise veRL's data.max_prompt_length.")
        if turn.media and self._config.data.get("mm_processor_kwargs"):
            raise ServiceError(
                "Tiltyard counts an image's tokens by the model's own settings. Drop mm_processor_kwargs."
            )

        # veRL collapses an image's span for Qwen's processors alone, and the engines expand it for all.
        ids = turn.with_placeholders()
        began = time.monotonic()
        try:
            images = await self.open(turn.media) or None
            limits = {"max_tokens": turn.max_tokens, "stop_token_ids": turn.stop_ids, **self._stopping(turn.stops)}
            output = await self.sample(ids, images, **limits)
        except ValueError as error:
            if re.search("maximum (context|model) length", str(error)):
                return None
            raise
        finally:
            self.seconds += time.monotonic() - began

        sampled = output.token_ids
        if not sampled and output.stop_reason == "length":
            return None
        if not sampled or output.stop_reason in ("abort", "aborted"):
            raise RuntimeError(f"veRL's engine ended a turn as {output.stop_reason!r} after {len(sampled)} tokens.")
        # Training on zeros in their place would bend every importance weight.
        if len(output.log_probs or []) != len(sampled):
            raise RuntimeError("veRL's engine did not give a log-probability for each token.")
        self.newest = output.extra_fields["max_global_steps"] or 0
        end = next((at + 1 for at, token in enumerate(sampled) if token in turn.stop_ids), len(sampled))
        return Generation(sampled[:end], output.log_probs[:end], output.extra_fields["min_global_steps"])

    def _stopping(self, stops: list[str]) -> dict[str, object]:
        """veRL starts SGLang with no tokenizer by default, and it then refuses stop strings."""
        rollout = self._rollout
        if rollout.name == "vllm":
            return for_vllm(stops)
        return for_sglang(stops) if rollout.name == "sglang" and not rollout.skip_tokenizer_init else {}

    async def sample(self, ids: list[int], images: list[Image.Image] | None = None, **limits: Any) -> Any:
        """It may last a whole update, so it has no time limit. One session keeps to one replica's prefix cache."""
        params = {**self._sampling, "logprobs": True, **limits}
        return await self._servers.generate(self._session, prompt_ids=ids, sampling_params=params, image_data=images)

    async def open(self, media: list[Media]) -> list[Image.Image]:
        for each in media:
            if each.url not in self._images:
                self._images[each.url] = await asyncio.to_thread(open_image, each.url)
        return [self._images[each.url] for each in media]
