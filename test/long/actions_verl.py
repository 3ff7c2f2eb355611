"""veRL's adapter on a scripted engine, with no Ray. Says what the engine was asked, and what veRL was given."""

import asyncio
import json
from types import SimpleNamespace
from unittest.mock import AsyncMock

from transformers import AutoTokenizer
from verl.workers.config import RolloutConfig

from tiltyard.adapters import verl

# It would start Ray.
verl.stop_trainer = AsyncMock()
tokenizer = AutoTokenizer.from_pretrained("model")


async def play(group, texts, **rollout):
    asked, turns = [], iter(texts)

    async def generate(_, sampling_params, **__):
        asked.append(sampling_params.get("stop"))
        ids = [*tokenizer.encode(next(turns)), tokenizer.eos_token_id]
        versions = {"min_global_steps": 0, "max_global_steps": 0}
        return SimpleNamespace(
            token_ids=ids, log_probs=[-1.0] * len(ids), stop_reason="completed", extra_fields=versions
        )

    config = SimpleNamespace(actor_rollout_ref=SimpleNamespace(rollout=RolloutConfig(**rollout)))
    loop = verl.TiltyardAgentLoop(SimpleNamespace(config=config), SimpleNamespace(generate=generate), tokenizer)
    row = {"uid": group, "session_id": 0, "global_steps": 1, "extra_info": {"task": "dice/0", "validation": False}}
    output = await loop.run({"temperature": 1.0, "top_p": 1.0}, **row)
    sampled = [token for token, mask in zip(output.response_ids, output.response_mask, strict=True) if mask]
    return [asked[0], tokenizer.decode(sampled), output.reward_score]


async def main():
    return [
        await play("a", ["212", "1"], name="vllm"),
        await play("b", ["212", "1"], name="sglang"),
        await play("c", ["21"] * 3, name="sglang", skip_tokenizer_init=False),
    ]


print(json.dumps(asyncio.run(main())))
