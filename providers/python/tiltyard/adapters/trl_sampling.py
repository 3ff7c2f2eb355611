"""Samples the turns of many episodes in batches, from a `GRPOTrainer`'s model or its vLLM.

The trainer's thread samples, since it owns the device and the process group. Episodes wait in another, so their
tools run meanwhile. An error in sampling, such as a lack of memory, is no fault of an episode: it stops the trainer.
"""

import asyncio
import functools
import itertools
import queue
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from accelerate.utils import gather_object
from transformers import GenerationConfig
from trl import GRPOTrainer
from trl.models import unwrap_model_for_generation

from tiltyard.adapters.stops import for_vllm
from tiltyard.client import connect
from tiltyard.local.generation import Generation as Drawing
from tiltyard.local.generation import Stops
from tiltyard.local.padded_sampler import PaddedSampler
from tiltyard.local.tree import adopt_tree_attention
from tiltyard.local.tree_sampler import TreeSampler
from tiltyard.protocol import Episode, Generation, Request, Turn

#: A batch begins once no turn has come for this long.
LULL_SECONDS = 0.1


@dataclass(frozen=True, eq=False)
class _Asked:
    turn: Turn
    answer: Future[Generation] = field(default_factory=Future)

    def give(self, generation: Generation) -> None:
        if self.answer.set_running_or_notify_cancel():
            self.answer.set_result(generation)


class _Episodes:
    def __init__(self, requests: Sequence[Request]) -> None:
        self._asked: queue.SimpleQueue[_Asked] = queue.SimpleQueue()
        self.played: Future[list[Episode]] = Future()
        threading.Thread(target=asyncio.run, args=(self._play(requests),), daemon=True).start()

    def take(self, waits: bool) -> list[_Asked]:
        taken = []
        with suppress(queue.Empty):
            while True:
                taken.append(self._asked.get(waits, LULL_SECONDS))
        if any(each.turn.media for each in taken):
            raise ValueError("An episode has an image, and TRL takes none from a rollout_func. Use another trainer.")
        if self.played.done():
            self.played.result()
        return taken

    async def _play(self, requests: Sequence[Request]) -> None:
        """When it returns, `asyncio.run` cancels the episodes that are left."""

        async def generate(turn: Turn) -> Generation:
            self._asked.put(asked := _Asked(turn))
            return await asyncio.wrap_future(asked.answer)

        playing = asyncio.gather(*(connect().play(request, generate) for request in requests))
        await asyncio.wait([playing, asyncio.wrap_future(self.played)], return_when=asyncio.FIRST_COMPLETED)
        if not playing.done():
            playing.cancel()
            with suppress(asyncio.CancelledError):
                await playing
        elif self.played.set_running_or_notify_cancel():
            if error := playing.exception():
                self.played.set_exception(error)
            else:
                self.played.set_result(playing.result())


def play_all(trainer: GRPOTrainer, requests: Sequence[Request], version: int) -> list[Episode]:
    """Every process of the trainer must call it, with requests or without."""
    episodes = _Episodes(requests)
    try:
        (_sample_with_vllm if trainer.args.use_vllm else _sample_with_model)(trainer, episodes, version)
        return episodes.played.result()
    finally:
        episodes.played.cancel()


def tokenizer_of(trainer: GRPOTrainer) -> Any:
    return getattr(trainer.processing_class, "tokenizer", trainer.processing_class)


def context_length(trainer: GRPOTrainer) -> int | None:
    own: int | None = getattr(trainer.model.config.get_text_config(), "max_position_embeddings", None)
    return (trainer.args.use_vllm and trainer.args.vllm_max_model_length) or own


def _sample_with_model(trainer: GRPOTrainer, episodes: _Episodes, version: int) -> None:
    numbers = itertools.count()
    drawings: dict[Drawing, _Asked] = {}
    decode = functools.partial(tokenizer_of(trainer).decode, clean_up_tokenization_spaces=False)
    with _sampler(trainer) as sampler:
        while not episodes.played.done():
            for asked in episodes.take(waits=not sampler.busy):
                turn = asked.turn
                limits = turn.max_tokens, turn.stop_ids
                drawing = Drawing(next(numbers), turn.prompt_ids, *limits, turn.seed, turn.temperature, turn.top_p)
                drawing.stops = Stops(turn.stops, decode) if turn.stops else None
                drawings[drawing] = asked
                sampler.submit(drawing)
            for drawing in sampler.step() if sampler.busy else []:
                drawings.pop(drawing).give(Generation(drawing.ids, drawing.logprobs, version))


@contextmanager
def _sampler(trainer: GRPOTrainer) -> Iterator[TreeSampler | PaddedSampler]:
    """Borrows the model, and leaves it as it was."""
    args = trainer.args
    if trainer.is_fsdp_enabled or not args.ds3_gather_for_generation:
        raise ValueError("A sharded model cannot sample episodes that differ in length by itself. Set use_vllm.")
    checkpointing = {"gradient_checkpointing_kwargs": args.gradient_checkpointing_kwargs}
    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator, **checkpointing) as unwrapped:
        model = unwrapped.get_base_model() if hasattr(unwrapped, "peft_config") else unwrapped
        trained, shipped, attention = unwrapped.training, model.generation_config, model.config._attn_implementation
        try:
            unwrapped.eval()
            # The model's own defaults, such as a repetition penalty, must not bend what is sampled.
            model.generation_config = GenerationConfig()
            is_tree = adopt_tree_attention(model)
            with torch.no_grad(), trainer.accelerator.autocast():
                yield TreeSampler(model) if is_tree else PaddedSampler(model, context_length(trainer))
        finally:
            model.set_attn_implementation(attention)
            model.generation_config = shipped
            unwrapped.train(trained)


def _sample_with_vllm(trainer: GRPOTrainer, episodes: _Episodes, version: int) -> None:
    """In rounds that every process takes part in, since TRL gathers their prompts and gives all the same limits."""
    engine, context = trainer.vllm_generation, context_length(trainer)
    # TRL does this before a rollout_func, but not before a callback.
    if trainer._last_loaded_step != trainer.state.global_step:
        engine.sync_weights()
        trainer._last_loaded_step = trainer.state.global_step
    own = engine.generation_kwargs
    waiting: list[_Asked] = []
    try:
        while True:
            waiting += episodes.take(waits=True)
            wanted = max(((each.turn.max_tokens, each.turn.stop_ids) for each in waiting), default=None)
            processes = gather_object([(episodes.played.done(), wanted, [each.turn.stops for each in waiting])])
            if all(is_done for is_done, *_ in processes):
                return
            if not any(wanted for _, wanted, _ in processes):
                continue
            most, stop_ids = max(wanted for _, wanted, _ in processes if wanted)
            # One that a turn does not have would cut it short.
            stops = sorted(set.intersection(*(set(each) for *_, of_turns in processes for each in of_turns)))
            # A turn near the end of the context waits for a round with a lower limit.
            fits = {each: context is None or len(each.turn.prompt_ids) + most <= context for each in waiting}
            batch, waiting = [each for each in waiting if fits[each]], [each for each in waiting if not fits[each]]
            engine.generation_kwargs = {**own, "max_tokens": most, "stop_token_ids": stop_ids, **for_vllm(stops)}
            _, ids, logprobs, *_ = engine.generate([each.turn.prompt_ids for each in batch], None, 1)
            for asked, sampled, ranked in zip(batch, ids, logprobs or [], strict=True):
                values = [each[0] for each in ranked[: asked.turn.max_tokens]]
                asked.give(Generation(list(sampled[: len(values)]), None if None in values else values, version))
    finally:
        engine.generation_kwargs = own
