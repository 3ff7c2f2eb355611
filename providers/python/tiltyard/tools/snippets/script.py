"""Makes a fork look like a new `python main.py`, from its first names to its exit."""

from __future__ import annotations

import _io
import atexit
import builtins
import gc
import os
import random
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NoReturn

from tiltyard.tools.snippets.system import libc

#: Each is imported whole and by name, in this order, before a snippet that asks for it.
PREAMBLE = """string re datetime collections heapq bisect copy math random statistics itertools functools operator io
sys json builtins typing""".split()  # noqa: SIM905

flush_c_streams = libc.fflush


def main_module(preamble: bool) -> ModuleType:
    main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    whole, by_name = (PREAMBLE, PREAMBLE[:-2]) if preamble else ([], [])
    lines = [f"from {name} import *" for name in whole] + [f"import {name}" for name in by_name]
    exec("\n".join([*lines, "import sys, os, io, ast"]), vars(main))
    return main


def reseed() -> None:
    random.seed(int.from_bytes(os.urandom(16), "big"))
    for module in ("numpy.random", "sympy.core.random", "torch"):
        if module in sys.modules:
            sys.modules[module].seed()


def run(path: str, source: bytes, main: ModuleType) -> int:
    """As `python main.py` would. Gives the exit code."""
    main.__file__ = sys.argv[0] = path
    sys.modules["__main__"] = main
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 255
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def flush(streams: Iterable[Any]) -> None:
    for stream in streams:
        try:
            stream.flush()
        except (ValueError, OSError, AttributeError):
            continue


def leave(code: int, names: dict[str, Any], inherited: int) -> NoReturn:
    """The part of Python's own exit that a program can notice, at a fraction of its cost."""
    try:
        threading = sys.modules.get("threading")
        if threading and len(threading._active) > 1:
            threading._shutdown()
        atexit._run_exitfuncs()
        flush((sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
        # A daemon thread may still need them.
        while len(names) > inherited and not (threading and len(threading._active) > 1):
            names.popitem()
        # What was there before the fork is frozen, and not listed.
        flush([*(each for each in gc.get_objects() if issubclass(type(each), _io._IOBase)), sys.__stdout__])
        flush_c_streams(None)
    finally:
        os._exit(code)
