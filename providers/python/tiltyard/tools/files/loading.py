"""Imports a tool's file as if it lay in VerlTool's package of tools, whether or not that is installed."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from tiltyard.tools.files import base

TOOLS = "verl_tool.servers.tools"


class Unfit(Exception):
    """The file runs, but holds no tool."""


def import_file(file: Path) -> ModuleType:
    # At the end, so that a neighbour named `queue.py` is not taken for Python's own.
    sys.path += [str(file.parent), str(Path.cwd())]
    make_packages(file.parent)
    name = re.sub(r"\W|(?<=^base)$", "_", file.stem)
    spec = importlib.util.spec_from_file_location(f"{TOOLS}.{name}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def make_packages(folder: Path) -> None:
    """Its neighbours come first, and then the rest of the VerlTool that it lies in, or that is installed."""
    installed = importlib.util.find_spec("verl_tool")
    roots = [Path(each) for each in (installed and installed.submodule_search_locations) or []]
    if folder.parts[-3:] == tuple(TOOLS.split(".")):
        roots = [folder.parent.parent]
    places = {
        "verl_tool": roots,
        "verl_tool.servers": [root / "servers" for root in roots],
        TOOLS: [folder, *(root / "servers" / "tools" for root in roots)],
    }
    for name, folders in places.items():
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(each) for each in folders]
        register(name, importlib.util.module_from_spec(spec))

    # A fork of VerlTool may have added to its own, so that one is used if it can be imported.
    beside = folder / "base.py"
    if not beside.is_file() or b"BaseTool" in beside.read_bytes():
        try:
            importlib.import_module(f"{TOOLS}.base")
        except ModuleNotFoundError:
            register(f"{TOOLS}.base", base)


def register(name: str, module: ModuleType) -> None:
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def tool_class(module: ModuleType, stem: str) -> Any:
    """The one that VerlTool would take for this file's name, or else the only one. `None` if it has none."""
    registered = getattr(sys.modules.get(f"{TOOLS}.base"), "registered_tools", {})
    own = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    tools = list(dict.fromkeys(each for each in own if hasattr(each, "conduct_action")))
    if stem in registered:
        return registered[stem]
    found = [each for each in tools if each in registered.values()] or tools
    if len(found) > 1:
        names = ", ".join(each.__name__ for each in found)
        raise Unfit(f'it has several tools ({names}). Register one with tool_type = "{stem}".')
    return found[0] if found else None


def is_ours(filename: str) -> bool:
    return Path(filename).parent == Path(__file__).parent


def explain(error: BaseException, file: Path, has_options: bool = True) -> str:
    """With the file and line of the user's own that is nearest to the cause."""
    if isinstance(error, Unfit):
        return f"{file}: {error}"
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    frames = [
        f"{frame.filename}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if file.parent in Path(frame.filename).parents
        and not is_ours(frame.filename)
        and "site-packages" not in Path(frame.filename).relative_to(file.parent).parts
    ]
    choice = "the option `python` names another" if has_options else "put another `python3` first on the PATH"
    advice = f". It ran on {sys.executable}; {choice}." if isinstance(error, ImportError) else ""
    return f"{frames[-1] if frames else file}: {type(error).__name__}: {error}{advice}"
