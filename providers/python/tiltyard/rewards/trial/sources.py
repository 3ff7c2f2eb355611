"""Runs a dataset's or a model's text as Python."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: `from __future__ import annotations`, so that `List[int]` needs no import.
LAZY_ANNOTATIONS = annotations.compiler_flag


def run(source: str, name: str, names: dict[str, Any]) -> None:
    exec(compile(source, name, "exec", LAZY_ANNOTATIONS), names)


def completed(prompt: str) -> str:
    """It may end in a function that has no body yet."""
    return f"{prompt}\n        pass" if prompt.rstrip().endswith(":") else prompt
