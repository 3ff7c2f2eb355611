"""The two shapes that a tool's file may have. Each public method answers the request of its name."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from tiltyard.tools.files.calls import Unavailable, call
from tiltyard.tools.files.loading import Unfit, import_file, tool_class

if TYPE_CHECKING:
    from tiltyard.tools.files.calls import Ask

WORKERS = 32
FIELDS = {
    "name": "name",
    "description": "description",
    "input_schema": "inputSchema",
    "options": "options",
    "runs_code": "runsCode",
}


def load(file: Path, options: dict[str, Any] | None) -> Functions | Instance:
    """There are no `options` if they differ from row to row."""
    module = import_file(file)
    cls = tool_class(module, file.stem)
    if cls:
        if options is None:
            raise Unfit("a BaseTool is made once for all episodes, so a row cannot fill its options.")
        return Instance(cls(**{"num_workers": WORKERS, **options}), file.stem)
    if callable(getattr(module, "run", None)):
        return Functions(module, file.stem)
    raise Unfit("it has neither a function `run` nor a subclass of BaseTool.")


def with_sound_reward(result: Any) -> Any:
    """JSON has no NaN, and as `null` it would pass for no reward."""
    if isinstance(result, dict) and result.get("reward") is not None and not math.isfinite(result["reward"]):
        raise Unavailable("The tool gave a reward that is no finite number.")
    return result


class Functions:
    """A module with `run`, and perhaps `parse` and `wrap`."""

    def __init__(self, module: ModuleType, stem: str) -> None:
        self.module = module
        self.states: dict[str, dict[str, Any]] = {}
        given = vars(module)
        self.about: dict[str, Any] = {"shape": "functions", "name": stem, "description": inspect.getdoc(module) or ""}
        self.about.update({theirs: given[ours] for ours, theirs in FIELDS.items() if ours in given})
        if inspect.isfunction(given.get("parse")):
            self.about["syntax"] = {key: given[key] for key in ("usage", "stops") if key in given}

    async def parse(self, request: dict[str, Any], _: Ask) -> Any:
        return await call(self.module.parse, request["action"])

    async def wrap(self, request: dict[str, Any], _: Ask) -> Any:
        wrap = getattr(self.module, "wrap", None)
        return await call(wrap, request["text"], request["action"]) if wrap else request["text"]

    async def run(self, request: dict[str, Any], ask: Ask) -> Any:
        async def exec_soon(argv: Sequence[str], input: str = "") -> Any:
            return await asyncio.wrap_future(ask({"argv": argv, "input": input}))

        def exec_now(argv: Sequence[str], input: str = "") -> Any:
            return ask({"argv": argv, "input": input}).result()

        context = SimpleNamespace(
            state=self.states.setdefault(request["episode"], {}),
            exec=exec_soon if inspect.iscoroutinefunction(self.module.run) else exec_now,
            **request["context"],
        )
        return with_sound_reward(await call(self.module.run, request["args"], context))

    async def end(self, request: dict[str, Any], _: Ask) -> None:
        self.states.pop(request["episode"], None)


class Instance:
    """A BaseTool, called as VerlTool's server calls it, with batches of one."""

    def __init__(self, tool: Any, stem: str) -> None:
        self.tool = tool
        name = getattr(tool, "tool_type", "")
        self.about = {
            "shape": "BaseTool",
            # One that sets none inherits the name of a module.
            "name": stem if not name or name.endswith(".base") else name,
            "syntax": {"usage": str(tool.get_usage_inst()), "stops": list(getattr(tool, "stop_tokens", None) or [])},
        }

    async def parse(self, request: dict[str, Any], _: Ask) -> bool:
        _parsed, valid = await call(self.tool.parse_action, request["action"])
        return bool(valid)

    async def act(self, request: dict[str, Any], _: Ask) -> Any:
        method = getattr(self.tool, "aget_observations", None)
        if not inspect.iscoroutinefunction(method):
            method = self.tool.get_observations
        observations, dones, valids = await call(method, [request["episode"]], [request["action"]], [request["extra"]])
        observation = {"obs": "", **observations[0]} if isinstance(observations[0], dict) else observations[0]
        text = observation["obs"] if isinstance(observation, dict) else observation
        if not isinstance(text, str):
            raise TypeError(f"an observation's text must be a str, not {type(text).__name__}")
        return {"observation": with_sound_reward(observation), "done": bool(dones[0]), "valid": bool(valids[0])}

    async def end(self, request: dict[str, Any], _: Ask) -> None:
        if await call(self.tool.has_env, request["episode"]):
            await call(self.tool.delete_env, request["episode"])
