"""Plays an episode until it ends or slime aborts. One that will come back is parked, with its environment."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from operator import eq
from typing import Any

from tiltyard.adapters.slime_router import EngineError, Router
from tiltyard.client import Handle, connect
from tiltyard.protocol import Episode, Generation, Request, Sequence, ServiceError, Turn

#: slime's flag is a plain attribute, so it can only be polled.
POLL_SECONDS = 0.2
#: Each time that an episode has waited this long, the oldest parked one is given up: it may hold what the other lacks.
#: A later wait is nearly always for a tool, but a retry needs a new environment too.
FIRST_WAIT_SECONDS, LATER_WAIT_SECONDS = 5.0, 120.0
MOST_PARKED = 2**14


@dataclass
class Progress:
    handle: Handle
    #: The tokens so far, those of an unfinished turn included.
    sequence: Sequence | None = None
    #: The turn that is being sampled.
    turn: Turn | None = None
    #: How long the response was when the episode last came back.
    resumed_at: int = 0
    weight_versions: list[str] = field(default_factory=list)
    #: How long the prompt of the last turn was.
    asked: int = 0

    def begin(self, turn: Turn) -> None:
        self.turn, known, asked, self.asked = turn, self.sequence, self.asked, len(turn.prompt_ids)
        ids = known.prompt_ids + known.response_ids if known else []
        shared = sum(takewhile(bool, map(eq, ids, turn.prompt_ids)))
        if known and shared > asked:
            # The service drops what was sampled after a stop string.
            kept = shared - len(known.prompt_ids)
            del known.response_ids[kept:], known.mask[kept:], known.logprobs[kept:], known.versions[kept:]
            self.resumed_at = min(self.resumed_at, kept)
            observed = turn.prompt_ids[shared:]
            self.extend(observed, 0, [None] * len(observed), None)
        else:
            # The first turn, of the episode or of a retry.
            self.sequence, self.resumed_at, self.weight_versions = Sequence(turn.prompt_ids, [], [], [], [], []), 0, []

    def extend(self, ids: list[int], mask: int, logprobs: list[Any], version: int | None) -> None:
        assert self.sequence
        self.sequence.response_ids.extend(ids)
        self.sequence.mask.extend([mask] * len(ids))
        self.sequence.logprobs.extend(logprobs)
        self.sequence.versions.extend([version] * len(ids))

    def of_turn(self) -> Generation:
        assert self.sequence and self.turn
        start = len(self.turn.prompt_ids) - len(self.sequence.prompt_ids)
        logprobs = [logprob for logprob in self.sequence.logprobs[start:] if logprob is not None]
        generation = Generation(self.sequence.response_ids[start:], logprobs)
        versions = [version for version in self.sequence.versions[start:] if version is not None]
        return replace(generation, versions=versions) if len(versions) == len(logprobs) else generation


_parked: dict[Hashable, Progress] = {}


async def play(
    request: Request, router: Router | None, state: Any, key: Hashable | None, engine_may_abort: bool
) -> tuple[Episode | None, Progress]:
    """Gives no episode after an abort. With a `key`, it is then parked, and the next call with that key goes on."""
    parked = _parked.pop(key, None)
    progress = parked or Progress(await connect().start(request, router is not None))
    progress.resumed_at = len(progress.sequence.response_ids) if progress.sequence else 0
    try:
        episode = await _go_on(progress, router, state, engine_may_abort)
    except ServiceError:
        # The service may have been started again since. If it is still down, a new episode says so.
        if parked:
            return await play(request, router, state, key, engine_may_abort)
        raise
    except BaseException:
        await progress.handle.cancel()
        raise
    if episode is None and key is not None and progress.sequence:
        _parked[key] = progress
        if len(_parked) > MOST_PARKED:
            await _give_up_oldest()
    elif episode is None:
        await progress.handle.cancel()
    return episode, progress


async def _go_on(progress: Progress, router: Router | None, state: Any, engine_may_abort: bool) -> Episode | None:
    while not state.aborted:
        if progress.turn is None:
            event = await _next(progress, state)
            if not isinstance(event, Turn):
                return event
            progress.begin(event)
            continue
        assert router
        turn = progress.turn
        try:
            piece = await router.sample(turn, progress.of_turn().ids, state)
            progress.extend(piece.ids, 1, piece.logprobs, piece.version)
            progress.weight_versions += [piece.weight_version] if piece.weight_version else []
            if piece.abort is not None:
                if state.aborted or engine_may_abort:
                    return None
                # Nobody asked for it, and slime would train on a sample that came back as aborted.
                raise EngineError(f"SGLang aborted the request: {piece.abort}")
        except EngineError as error:
            await progress.handle.fail(turn, str(error))
            progress.sequence = None
        else:
            generation = progress.of_turn()
            await progress.handle.answer(turn, generation if generation.ids else None)
        progress.turn = None
    return None


async def _next(progress: Progress, state: Any) -> Turn | Episode | None:
    """slime waits for every sample after an abort, and an episode in a tool call hears nothing of it from SGLang."""
    patience, waited = LATER_WAIT_SECONDS if progress.sequence else FIRST_WAIT_SECONDS, 0.0
    coming = asyncio.ensure_future(progress.handle.next())
    try:
        while not state.aborted:
            await asyncio.wait([coming], timeout=POLL_SECONDS)
            if coming.done():
                return coming.result()
            if (waited := waited + POLL_SECONDS) >= patience:
                waited = 0
                await _give_up_oldest()
        return None
    finally:
        coming.cancel()


async def _give_up_oldest() -> None:
    if _parked:
        await _parked.pop(next(iter(_parked))).handle.cancel()
