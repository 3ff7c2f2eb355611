"""Runs the user's functions side by side: a coroutine on the one event loop, and any other in a thread."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import ctypes
import inspect
import os
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future

    # Puts a question to the host, such as a command to run in the episode's sandbox.
    Ask = Callable[[dict[str, Any]], Future[Any]]


class Cancelled(BaseException):
    """Raised in the thread of a call whose time is up."""


class Unavailable(Exception):
    """Any error of this name is a fault."""


class Given(SimpleNamespace):
    """A function's context. That of a stored episode lacks two fields, and the host must hear that they were needed."""

    def __getattr__(self, name: str) -> Any:
        if name in ("state", "workdir"):
            return self._look_up(name)
        raise AttributeError(f"the context has no attribute {name!r}")


def plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, (set, frozenset)):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


async def call(function: Callable[..., Any], *args: Any) -> Any:
    """Once cancelled, it still ends only when the function has, which is how a stuck one is found out."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    thread = CallThread(lambda: function(*args))
    try:
        thread.start()
    except RuntimeError as refused:
        raise Unavailable(f"The tool's Python has no room for the call: {refused}") from None
    try:
        value, error = await asyncio.shield(thread.outcome)
    except asyncio.CancelledError:
        thread.cancel()
        await thread.outcome
        raise
    if error:
        # A coroutine may not raise this one.
        raise RuntimeError(str(error)) if isinstance(error, StopIteration) else error
    return value


class CallThread(threading.Thread):
    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__(daemon=True)
        self.work = work
        self.loop = asyncio.get_running_loop()
        self.outcome: asyncio.Future[tuple[Any, BaseException | None]] = self.loop.create_future()
        self.lock = threading.Lock()
        self.at_work = False
        self.cancelled = False

    def run(self) -> None:
        outcome: tuple[Any, BaseException | None] = (None, None)
        with contextlib.suppress(Cancelled):
            try:
                with self.lock:
                    self.at_work = not self.cancelled
                if self.at_work:
                    outcome = (self.work(), None)
            except BaseException as error:
                outcome = (None, error)
            finally:
                with self.lock:
                    self.at_work = False
        self.loop.call_soon_threadsafe(self.outcome.set_result, outcome)

    def cancel(self) -> None:
        """Ends a loop in Python. A wait in C goes on until it returns."""
        with self.lock:
            self.cancelled = True
            if self.at_work:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(Cancelled))
