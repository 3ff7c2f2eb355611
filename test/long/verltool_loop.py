"""Plays scripted cases through VerlTool's own agent loop, with stand-ins for veRL, vLLM and the tool server."""

import asyncio
import contextlib
import importlib.util
import io
import json
import sys
import tempfile
import types
from pathlib import Path
from unittest.mock import MagicMock
from urllib.request import urlopen

import transformers as hf
from PIL import Image

given = json.load(sys.stdin)


class Config(dict):
    __getattr__ = dict.__getitem__


def open_image(url):
    assert url.startswith("data:")
    return Image.open(io.BytesIO(urlopen(url).read())).convert("RGB")


def stand_in(name, **members):
    sys.modules[name] = module = types.ModuleType(name)
    vars(module).update(members, __path__=[])


stand_in("verl.utils.profiler", simple_timer=lambda *_: contextlib.nullcontext())
stand_in("verl_tool.utils.dataset.audio_utils", encode_audio_data=None)
stand_in("loop")
stand_in(
    "loop.agent_loop",
    AgentLoopBase=type("Base", (), {"_class_initialized": False}),
    register=lambda _: lambda made: made,
    AgentLoopOutput=dict,
)
stand_in("loop.vision_utils", decode_image_url=open_image, encode_image=None, encode_image_url=lambda _: "")
sys.modules["aiohttp"] = type("Module", (), {"ClientSession": MagicMock})
spec = importlib.util.spec_from_file_location("loop.real", Path(given["source"], "agent_loop/verltool_agent_loop.py"))
real = sys.modules["loop.real"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(real)

# As tokenizer.json says. From version 5, the class that AutoTokenizer picks for SmolLM2 splits digits otherwise.
tokenizer = hf.PreTrainedTokenizerFast.from_pretrained(given["folder"])
processor = (
    hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(min_pixels=3136, max_pixels=200_704), tokenizer, hf.Qwen2VLVideoProcessor()
    )
    if given["sees"]
    else None
)


async def play(case):
    with tempfile.NamedTemporaryFile("w") as stops:
        print(",".join(case["stops"]), file=stops, flush=True)
        agent = Config(case["agent"], action_stop_tokens=stops.name)
        rollout = Config(n=1, max_model_len=10**6, response_length=10**5)
        made = type("Loop", (real.VerlToolAgentLoop,), {})
        made.init_class(Config(actor_rollout_ref=Config(agent=agent, rollout=rollout)), tokenizer, processor)
    turns, steps, actions = iter(case["turns"]), iter(case["steps"]), []

    async def generate(sampling_params, **_):
        """As vLLM ends a turn: ids up to the one that completes a stop string, and text up to that string's end."""
        ids = next(turns)[: sampling_params["max_tokens"]]
        finish, stop = "stop" if ids[-1] == tokenizer.eos_token_id else "length", None
        for count in range(1, len(ids) + 1):
            text = tokenizer.decode(ids[:count], skip_special_tokens=True)
            if stop := next((each for each in sampling_params["stop"] if each in text), None):
                ids, text, finish = ids[:count], text[: text.index(stop) + len(stop)], "stop"
                break
        return Config(token_ids=ids, log_probs=None, text=text, finish_reason=finish, stop_reason=stop)

    async def post(payload):
        if payload["finish"] == [True]:
            return {}
        actions.extend(payload["actions"])
        step = next(steps)
        return {"observations": [step["observation"]], "dones": [step["done"]], "valids": [step["valid"]]}

    loop = made.__new__(made)
    loop.server_manager, loop._aiohttp_request = Config(generate=generate), post
    prompt = tokenizer.apply_chat_template(case["instruction"], add_generation_prompt=True, return_dict=False)
    output = await loop.run({}, raw_prompt_ids=prompt, multi_modal_data={"image": []} if processor else None)
    return {
        "promptIds": output["prompt_ids"],
        "responseIds": output["response_ids"],
        "mask": output["response_mask"],
        "stop": output["extra_fields"]["traj_stop_reason"],
        "actions": actions,
    }


print(json.dumps([asyncio.run(play(case)) for case in given["cases"]]))
