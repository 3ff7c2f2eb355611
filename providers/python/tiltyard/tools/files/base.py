"""What a tool that was written for VerlTool imports as `base`, where VerlTool's own is not to be had."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

registered_tools: dict[str, type] = {}


def register_tool(cls: Class) -> Class:
    registered_tools[getattr(cls, "tool_type", cls.__name__)] = cls
    return cls


class BaseTool:
    tool_type = __name__

    def __init__(self, num_workers: int = 1) -> None:
        self.num_workers = num_workers
        self.env_cache: dict[str, Any] = {}

    def get_usage_inst(self) -> str:
        return "Base usage instructions"

    def get_env_cache_keys(self) -> list[str]:
        return [*self.env_cache]

    def has_env(self, trajectory_id: str) -> bool:
        return trajectory_id in self.env_cache

    def load_env(self, trajectory_id: str) -> Any:
        """A new one is not kept until it is saved."""
        saved = self.env_cache.get(trajectory_id)
        new = {"trajectory_id": trajectory_id, "metadata": {"turns": 0}, "previous_obs": []}
        return new if saved is None else saved

    def save_env(self, trajectory_id: str, env: Any) -> None:
        self.env_cache[trajectory_id] = env

    def update_env(
        self, trajectory_id: str, env: Any, action: Any, is_valid: bool, extra_field: Any, observation: Any, **more: Any
    ) -> None:
        turn = {"action": action, "is_valid": is_valid, "observation": observation, "extra_field": extra_field}
        env["previous_obs"].append({**turn, **more})
        env["metadata"]["turns"] += 1

    def delete_env(self, trajectory_id: str) -> None:
        self.env_cache.pop(trajectory_id, None)

    def parse_action(self, action: str) -> tuple[Any, bool]:
        return action[:10], True

    def get_action_priority(self, action: str, extra_field: Any) -> int:
        return 0 if self.parse_action(action)[1] else -1

    def conduct_action(self, trajectory_id: str, action: str, extra_field: Any) -> tuple[Any, bool, bool]:
        env = self.load_env(trajectory_id)
        said = f"Base observation for {trajectory_id} in turn {env['metadata']['turns']}"
        parsed, valid = self.parse_action(action)
        self.update_env(trajectory_id, env, parsed, valid, extra_field, said)
        self.save_env(trajectory_id, env)
        return said, True, True

    def maybe_cleanup_env(
        self, trajectory_ids: Sequence[str], actions: Sequence[str], extra_fields: Sequence[Any]
    ) -> None:
        for at, trajectory in enumerate(trajectory_ids):
            if extra_fields[at].get("is_last_step") and self.has_env(trajectory):
                self.delete_env(trajectory)

    def get_observations(
        self, trajectory_ids: Sequence[str], actions: Sequence[str], extra_fields: Sequence[Any]
    ) -> tuple[tuple[Any, ...], ...]:
        """One item after another: the worker passes one at a time, each in a thread of its own."""
        steps = list(map(self.conduct_action, trajectory_ids, actions, extra_fields))
        self.maybe_cleanup_env(trajectory_ids, actions, extra_fields)
        return tuple(tuple(step[part] for step in steps) for part in range(3))
