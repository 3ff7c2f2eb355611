"""The little of slime that the adapter touches, for where slime is not installed. The long tests use the real one."""

import enum
import sys
from dataclasses import dataclass, field
from types import ModuleType

import httpx2

PROCESSING = {"return_tensors": "pt", "return_mm_token_type_ids": False}


@dataclass
class Sample:
    Status = enum.Enum("Status", "PENDING COMPLETED TRUNCATED ABORTED FAILED")

    group_index: int | None = None
    index: int | None = None
    prompt: str = ""
    metadata: dict = field(default_factory=dict)
    session_id: str | None = None
    remove_sample: bool = False


async def post(url, payload, max_retries, headers):
    async with httpx2.AsyncClient(timeout=None, trust_env=False) as client:
        return (await client.post(url, json=payload, headers=headers)).raise_for_status().json()


def install():
    modules = {
        "slime": {},
        "slime.rollout": {},
        "slime.rollout.sample_hooks": {"_current_rollout_id": None},
        "slime.rollout.sglang_rollout": {"GenerateState": None},
        "slime.utils": {},
        "slime.utils.http_utils": {"post": post, "_http_client": None},
        "slime.utils.processing_utils": {"build_processor_kwargs": lambda given: given | PROCESSING},
        "slime.utils.types": {"Sample": Sample},
    }
    for name, members in modules.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(members)
