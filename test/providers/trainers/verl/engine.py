"""Stands where veRL's vLLM server does, behind its real balancer and clients. Tasks are told apart by their files."""

import asyncio
import json
import re
import zlib
from collections import Counter

from transformers import AutoTokenizer
from verl.workers.rollout.replica import TokenOutput

REFUSAL = "No, thank you."


def file_in(tokenizer, ids):
    """The last that the user names."""
    return ["", *re.findall(r"Move (\w+)\.txt", tokenizer.decode(ids))][-1]


class Engine:
    """`real` samples from the model. `scripted` does the task every other time. `held` waits to be released."""

    def __init__(self, model):
        self.model, self.tokenizer = model, AutoTokenizer.from_pretrained(model)
        self.asked = Counter()
        self.policy = None

    def begin(self, mode):
        self.mode, self.waiting, self.order, self.requests = mode, {}, [], []

    def seen(self):
        return self.requests

    async def generate(self, request_id, prompt_ids, sampling_params, image_data=None, video_data=None):
        self.requests.append(sampling_params)
        # Not the order of arrival, so that a group's episodes are the same in each run.
        self.asked[tuple(prompt_ids)] += 1
        count = self.asked[tuple(prompt_ids)]
        ids, logprobs, reason = await getattr(self, self.mode)(prompt_ids, sampling_params, count)
        return TokenOutput(
            token_ids=ids, log_probs=logprobs, stop_reason=reason, extra_fields={"global_steps": self.version}
        )

    async def update_weights(self, version):
        for name in list(self.waiting):
            self._release(name, "aborted")
        # They answer first, with the version that they had.
        await asyncio.sleep(0)
        self.version = version

    async def real(self, prompt, params, count):
        from tiltyard.local.generation import Generation
        from tiltyard.local.policy import Policy, find_model
        from tiltyard.local.tree_sampler import TreeSampler

        if self.policy is None:
            self.policy = Policy(find_model(self.model), "cpu", full_precision=True)
            self.sampler = TreeSampler(self.policy.model)
        seed = zlib.crc32(f"{count}{prompt}".encode())
        each = Generation(seed, prompt, params["max_tokens"], params["stop_token_ids"], seed, params["temperature"])
        self.sampler.submit(each)
        while not each.finish:
            await asyncio.sleep(0.001)
            if self.sampler.busy:
                self.sampler.step()
        return each.ids, each.logprobs, "completed"

    async def scripted(self, prompt, params, count):
        name = file_in(self.tokenizer, prompt)
        if name == "full":
            raise ValueError("Prompt length (9) leaves no room to generate within the model's maximum context length")
        call = {"name": "move_file", "arguments": {"source": f"{name}.txt", "destination": f"box/{name}.txt"}}
        has_called = json.dumps(call) in self.tokenizer.decode(prompt)
        text = f"<tool_call>\n{json.dumps(call)}\n</tool_call>" if count % 2 and not has_called else REFUSAL
        ids = self._turn(text)[: params["max_tokens"]]
        return ids, [-0.5] * len(ids), "completed"

    async def held(self, prompt, params, count):
        """An abort leaves one token, so the rest of the turn comes from a later version."""
        name, ids = file_in(self.tokenizer, prompt), self._turn(REFUSAL)
        ids = ids[next(at for at in range(len(ids) - 1, -1, -1) if prompt[len(prompt) - at :] == ids[:at]) :]
        self.order += [name] * (name not in self.order)
        self.waiting.setdefault(name, []).append(released := asyncio.Future())
        reason = await released
        ids = ids[: len(ids) > 1] if reason == "aborted" else ids
        return ids, [-each / 2**16 for each in ids], reason

    def release_newest(self, episodes):
        """Once all of these wait, since the oldest groups ending last is the worst case for staleness."""
        if self.waiting and sum(map(len, self.waiting.values())) == episodes:
            self._release(max(self.waiting, key=self.order.index), "completed")

    def _release(self, name, reason):
        for each in self.waiting.pop(name):
            each.set_result(reason)

    def _turn(self, text):
        return [*self.tokenizer.encode(text), self.tokenizer.eos_token_id]


class Failing:
    """Goes in front of one of veRL's clients. Of each four episodes on `faultN…`, N fail at every try."""

    async def generate(self, request_id, *, prompt_ids, **rest):
        name = file_in(self.tokenizer, prompt_ids)
        sessions = self.__dict__.setdefault("sessions", {}).setdefault(name, [])
        sessions += [request_id] * (request_id not in sessions)
        if name.startswith("fault") and sessions.index(request_id) % 4 < int(name[5]):
            raise RuntimeError("out of memory")
        return await super().generate(request_id, prompt_ids=prompt_ids, **rest)
