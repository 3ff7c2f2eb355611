"""Runs cells where there is no IPython."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import linecache
import pprint
import subprocess
import sys
import textwrap
import traceback
import types
from typing import Any

from tiltyard.tools.cells.tracebacks import CELL, describe_error

CO_COROUTINE = 0x80


class Plain:
    """IPython's `Out`, `_`, `display`, `!command`, top-level `await` and tracebacks, on the standard library."""

    def __init__(self) -> None:
        # Our own module stays alive in its functions.
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        self.names = vars(main)
        self.count = 0
        self.loop: Any = None
        vars(builtins)["display"] = lambda *values: print(*map(self.pretty, values), sep="\n")
        vars(builtins)["__system__"] = lambda line: subprocess.run(line, shell=True) and None

    @staticmethod
    def pretty(value: object) -> str:
        if isinstance(value, type):
            return f"{value.__module__}.{value.__qualname__}".replace("builtins.", "")
        if type(value) is set and value:
            with contextlib.suppress(TypeError):
                return "{" + repr(sorted(value))[1:-1] + "}"
        return pprint.pformat(value, width=79, sort_dicts=False) if type(value) in (list, tuple, dict) else repr(value)

    @staticmethod
    def translate(line: str) -> str:
        words = line.lstrip()
        indent = line[: len(line) - len(words)]
        if words.startswith("%matplotlib"):
            return f"{indent}pass"
        return f"{indent}__system__({words[1:]!r})" if words.startswith("!") else line

    def parse(self, code: str, name: str) -> Any:
        flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        with contextlib.suppress(SyntaxError):
            return compile(code, name, "exec", flags, dont_inherit=True)
        return compile("\n".join(map(self.translate, code.split("\n"))), name, "exec", flags, dont_inherit=True)

    def evaluate(self, compiled: types.CodeType) -> Any:
        value = eval(compiled, self.names)
        if not compiled.co_flags & CO_COROUTINE:
            return value
        self.loop = self.loop or importlib.import_module("asyncio").new_event_loop()
        return self.loop.run_until_complete(value)

    def __call__(self, code: str) -> bool:
        self.count += 1
        name, code = f"{CELL}{self.count}>", textwrap.dedent(code) + "\n"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        try:
            tree = self.parse(code, name)
            shows = tree.body and isinstance(tree.body[-1], ast.Expr)
            last = ast.Expression(tree.body.pop().value if shows else ast.Constant(None, lineno=1, col_offset=0))
            parts = [
                compile(part, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
                for part, mode in ((tree, "exec"), (last, "eval"))
            ]
        except (SyntaxError, ValueError) as error:
            print("".join(traceback.format_exception_only(type(error), error)).replace(f'File "{name}"', "Cell In[1]"))
            return False
        try:
            self.evaluate(parts[0])
            value = self.evaluate(parts[1])
            if value is not None:
                self.names["_"], text = value, self.pretty(value)
                print("Out[0]: ", text, sep="\n" if "\n" in text else "")
        except BaseException as error:
            print(describe_error(error))
            return False
        return True
