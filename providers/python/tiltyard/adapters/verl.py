"""veRL's agent loop, played by Tiltyard. A fault never counts as a reward, nor moves its group's mean."""

import asyncio
import time
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any
from weakref import WeakValueDictionary

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput

from tiltyard.adapters.verl_ray import stop_trainer
from tiltyard.adapters.verl_sampling import Sampler
from tiltyard.client import connect
from tiltyard.protocol import Episode, Request, ServiceError


class GroupFaulted(RuntimeError):
    """V1 trains without a group that raises, or replaces it."""


@dataclass
class _Group:
    """The episodes of one prompt that this process plays. Under V1 that is all of them, and they begin together."""

    playing: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    rewards: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    probe: asyncio.Future[Any] | None = None


_groups: WeakValueDictionary[str, _Group] = WeakValueDictionary()


class TiltyardAgentLoop(AgentLoopBase):
    """A row's `extra_info` has its `task`, and `validation`. veRL makes an instance for each episode."""

    def __init__(self, trainer_config: Any, server_manager: Any, tokenizer: Any, **_: Any) -> None:
        # The base class would set up veRL's own chat templating, which is not used and refuses some models.
        self.config = trainer_config.config
        self.rollout_config = self.config.actor_rollout_ref.rollout
        self.server_manager = server_manager
        self.tokenizer = tokenizer
        self._seconds = 0.0

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput | list[AgentLoopOutput]:
        self._sampling = sampling_params
        self._sampler = Sampler(self.config, self.server_manager, sampling_params)
        group = _groups.setdefault(row["uid"], _Group())
        if "session_id" not in row:
            return await self._run_v0(row, group)
        try:
            return await self._run_v1(row, group)
        except GroupFaulted:
            raise
        except Exception as error:
            await stop_trainer(str(error) if isinstance(error, ServiceError) else repr(error))
            raise

    async def _run_v1(self, row: dict[str, Any], group: _Group) -> AgentLoopOutput | list[AgentLoopOutput]:
        task, is_validation = _read(row)
        step = int(row["global_steps"])
        self._sampler.newest = step if is_validation else step - 1
        group.playing += 1
        try:
            size = None if is_validation else self.rollout_config.n
            episode = await self._play(task, row["uid"], step, size, stand_in=False)
        finally:
            group.playing -= 1
            if group.playing == 0:
                group.ended.set()
        # Not `acc`, which V1 counts as 0 wherever a row is missing.
        if episode.reward is not None and episode.score is not None:
            group.rewards.append(episode.reward)
            group.scores.append(episode.score)
            return await self._output(episode, episode.score, {"task_reward": episode.reward})

        await group.ended.wait()
        if not group.scores:
            raise GroupFaulted(f"Every episode of {task} was a fault: {episode.fault}")
        # veRL compares a lone episode with 0, and reports a smaller validation group under another name.
        if len(group.scores) == 1 or is_validation:
            return await self._output(episode, fmean(group.scores), {"task_reward": fmean(group.rewards)})
        return []

    async def _run_v0(self, row: dict[str, Any], group: _Group) -> AgentLoopOutput:
        """v0 demands a row for each episode, and spreads a group over its workers."""
        task, is_validation = _read(row)
        # It does not say which step this is, but any sampled token has its version.
        if not group.probe:
            group.probe = asyncio.ensure_future(self._sampler.sample([self.tokenizer.eos_token_id], max_tokens=1))
        self._sampler.newest = (await group.probe).extra_fields["max_global_steps"] or 0
        if is_validation:
            # v0 pads a validation batch with copies, so a group's size is not known. Its headline, `acc`, skips None.
            episode = await self._play(task, row["uid"], self._sampler.newest)
            score = float("nan") if episode.score is None else episode.score
        else:
            size = self.rollout_config.n + (self.config.algorithm.adv_estimator == "remax")
            episode = await self._play(task, row["uid"], self._sampler.newest + 1, size)
            score = episode.score or 0.0
        # An empty response is what keeps a row out of v0's training metrics.
        return await self._output(episode, score, {"acc": episode.reward}, may_be_empty=episode.reward is None)

    async def _play(
        self, task: str, group: str, step: int, group_size: int | None = None, *, stand_in: bool = True
    ) -> Episode:
        if self.rollout_config.enable_rollout_routing_replay:
            raise ServiceError("Tiltyard does not carry routed experts. Turn off enable_rollout_routing_replay.")
        client = connect()
        client.check_tokenizer(self.tokenizer.decode)
        request = Request(
            task=task,
            group=group,
            step=step,
            group_size=group_size,
            stand_in=stand_in,
            temperature=self._sampling["temperature"],
            top_p=self._sampling["top_p"],
            response_tokens=self.rollout_config.response_length,
        )
        began = time.monotonic()
        episode = await client.play(request, self._sampler.generate)
        self._seconds = time.monotonic() - began
        return episode

    async def _output(
        self, episode: Episode, score: float, info: dict[str, float | None], *, may_be_empty: bool = False
    ) -> AgentLoopOutput:
        sampler = self._sampler
        if episode.reward is not None and not episode.masked and episode.sequences and 1 in episode.sequences[0].mask:
            (sequence,) = episode.sequences
            prompt, response, mask = sequence.prompt_ids, sequence.response_ids, sequence.mask
            logprobs = [each or 0.0 for each in sequence.logprobs]
            oldest = min((each for each in sequence.versions if each is not None), default=sampler.newest)
            images = await sampler.open(sequence.media)
        else:
            # Nothing to learn from, but veRL keeps the score on a response's last token.
            prompt = [self.tokenizer.eos_token_id]
            response = [] if may_be_empty else prompt
            mask, logprobs, oldest, images = [0] * len(response), [0.0] * len(response), sampler.newest, []
        return AgentLoopOutput(
            prompt_ids=prompt,
            response_ids=response,
            response_mask=mask,
            response_logprobs=logprobs,
            multi_modal_data={"images": images} if images else {},
            reward_score=score,
            # veRL counts the prompt, each reply, and each observation between them.
            num_turns=2 * episode.turns,
            metrics=AgentLoopMetrics(generate_sequences=sampler.seconds, tool_calls=self._seconds - sampler.seconds),
            extra_fields={"min_global_steps": oldest, "max_global_steps": sampler.newest, "reward_extra_info": info},
        )


def _read(row: dict[str, Any]) -> tuple[str, bool]:
    info = row.get("extra_info") or {}
    if not isinstance(info.get("task"), str) or not isinstance(info.get("validation"), bool):
        raise ServiceError("Each row of veRL's dataset needs extra_info.task, a task's id, and extra_info.validation.")
    return info["task"], info["validation"]
