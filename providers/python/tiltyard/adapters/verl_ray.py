"""What veRL's Ray job needs from Tiltyard. TransferQueue's controller loads this too, so it imports nothing of veRL."""

import os
from typing import Any

import ray


def share_variables(runtime_env: dict[str, Any] | None) -> dict[str, Any]:
    """For `RAY_RUNTIME_ENV_HOOK`. veRL prints and uploads its settings, so the service's token cannot go in them."""
    runtime_env = dict(runtime_env or {})
    variables = dict(runtime_env.get("env_vars") or {})
    if url := os.environ.get("TILTYARD_URL"):
        variables["TILTYARD_URL"] = url
    if paths := [each["PYTHONPATH"] for each in (variables, os.environ) if each.get("PYTHONPATH")]:
        variables["PYTHONPATH"] = os.pathsep.join(paths)
    return {**runtime_env, "env_vars": variables}


async def stop_trainer(why: str) -> None:
    """V1 logs what an agent loop raises and goes on. It does end on a prompt of unknown status, and quotes that."""
    import transfer_queue

    tag = {"is_prompt": _InThisJob(), "status": f"Tiltyard stops the run. {why}", "global_steps": 0}
    await transfer_queue.async_kv_put(key="stop", partition_id="tiltyard", tag=tag)


class _InThisJob:
    """A checkpoint may take the queue's tags with it, and a run that resumes from it must not stop again."""

    def __init__(self) -> None:
        self._job = _job()

    def __bool__(self) -> bool:
        return self._job == _job()


def _job() -> tuple[str, str]:
    context = ray.get_runtime_context()
    # Each cluster numbers its jobs from 1, but a job's namespace is random unless it is given one.
    return context.namespace, context.get_job_id()
