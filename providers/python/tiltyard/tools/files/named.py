"""A file of functions that a task names. Each public method answers the request of its name.

The worker takes one call at a time, and runs it in the main thread, where alone `signal.alarm` works.
"""

from __future__ import annotations

import asyncio
import base64
import inspect
import json
import queue
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from tiltyard.tools.files import universe
from tiltyard.tools.files.calls import Given, Unavailable, plain
from tiltyard.tools.files.loading import import_file

if TYPE_CHECKING:
    from tiltyard.tools.files.calls import Ask

VERL = ("data_source", "solution_str", "ground_truth", "extra_info")


def services(ask: Ask, function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """What a context can do. For a coroutine, each is to be awaited."""

    def unpack(reply: SimpleNamespace) -> Any:
        if hasattr(reply, "error"):
            raise RuntimeError(reply.error)
        return SimpleNamespace(**reply.result) if isinstance(reply.result, dict) else reply.result

    async def soon(question: dict[str, Any]) -> Any:
        return unpack(await asyncio.wrap_future(ask(question)))

    def put(**question: Any) -> Any:
        return soon(question) if inspect.iscoroutinefunction(function) else unpack(ask(question).result())

    def exec(argv: Sequence[str], input: str = "") -> Any:
        return put(do="exec", argv=argv, input=input)

    def read_file(path: str) -> Any:
        return put(do="read_file", path=path)

    def write_files(files: Mapping[str, str | bytes]) -> Any:
        raw = {str(path): each.encode() if isinstance(each, str) else each for path, each in files.items()}
        return put(do="write_files", files={path: base64.b64encode(each).decode() for path, each in raw.items()})

    def call_tool(name: str, arguments: Mapping[str, Any] | None = None) -> Any:
        return put(do="call_tool", name=name, arguments=arguments or {})

    def _look_up(name: str) -> Any:
        return unpack(ask({"do": "look_up", "name": name}).result())

    return {each.__name__: each for each in (exec, read_file, write_files, call_tool, _look_up)}


def verl_names(function: Callable[..., Any]) -> list[str]:
    """Which of veRL's arguments it takes. None, if it takes a context."""
    parameters = inspect.signature(function).parameters
    kinds = [each.kind for each in parameters.values()]
    if "solution_str" not in parameters and kinds != [inspect.Parameter.VAR_KEYWORD]:
        return []
    return [name for name in VERL if name in parameters or inspect.Parameter.VAR_KEYWORD in kinds]


def sendable(value: Any, what: str) -> Any:
    """As an error of the function's own it would score 0, also for right answers."""
    try:
        json.dumps(value, default=plain)
    except (TypeError, ValueError) as error:
        raise Unavailable(f"{what}: {error}") from None
    return value


def lacks_package(error: BaseException | None) -> bool:
    """Not if it came from text that was run with `exec` or `eval`, which may be the answer."""
    if not isinstance(error, ImportError):
        return False
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    return not any(file.startswith("<") and not file.startswith("<frozen ") for file in files)


class Named:
    def __init__(self, file: Path, has_operators: bool) -> None:
        self.jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        if has_operators:
            universe.stand_in(file)
        self.module = import_file(file)
        self.tables = universe.tables_of(self.module) if has_operators else {}
        own = [name for name, each in vars(self.module).items() if callable(each)]
        self.about = {"names": own, **{kind: list(table) for kind, table in self.tables.items()}}

    def serve(self) -> None:
        while True:
            job, future = self.jobs.get()
            try:
                value = job()
                future.set_result((self.loop.run_until_complete(value) if inspect.isawaitable(value) else value, None))
            except BaseException as error:
                future.set_result((None, error))

    async def _call(self, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        future: Future[Any] = Future()
        self.jobs.put((lambda: function(*args, **named), future))
        value, error = await asyncio.wrap_future(future)
        if lacks_package(error):
            raise Unavailable(f"{type(error).__name__}: {error}")
        if error:
            raise RuntimeError(str(error)) if isinstance(error, StopIteration) else error
        return value

    async def ping(self, request: dict[str, Any], _: Ask) -> None:
        return None

    async def describe(self, request: dict[str, Any], _: Ask) -> dict[str, Any]:
        function = getattr(self.module, request["name"])
        verl = verl_names(function)
        for_context = [] if verl else [None]
        try:
            inspect.signature(function).bind(*for_context, **dict.fromkeys([*verl, *request["keys"]]))
        except TypeError as error:
            line = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_firstlineno", 1)
            return {"verl": verl, "misfit": str(error), "line": line}
        return {"verl": verl}

    async def run(self, request: dict[str, Any], ask: Ask) -> dict[str, Any]:
        function = getattr(self.module, request["name"])
        context = Given(**request["context"], **services(ask, function))
        positional = [] if verl_names(function) else [context]
        value = await self._call(function, *positional, **request["arguments"])
        return self._outcome(value if request["scores"] else None, context)

    async def apply(self, request: dict[str, Any], ask: Ask) -> dict[str, Any]:
        """Calls what one of MCP-Universe's decorators registered."""
        function = self.tables[request["kind"]][request["name"]]
        context = universe.Context(**request["context"], **services(ask, function))
        args, named = universe.arguments_for(request, context)
        with universe.keeping(request["kept"], context) as kept:
            value = await self._call(function, *args, **named)
        outcome = self._outcome(universe.result_of(request["kind"], value), context)
        return {**outcome, "kept": sendable(kept, "What it put in its context cannot be kept")}

    def _outcome(self, value: Any, context: SimpleNamespace) -> dict[str, Any]:
        state = sendable(vars(context).get("state"), "What it put in `state` cannot be kept")
        return {"value": sendable(value, "What it returned cannot be used"), "state": state}
