"""Tests that are given as a function's arguments and results, in JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def same(given: Any, wanted: Any) -> bool:
    """`wanted` came from JSON, which has no tuples, and only text for keys."""
    if isinstance(wanted, list):
        return isinstance(given, (list, tuple)) and len(given) == len(wanted) and all(map(same, given, wanted))
    if isinstance(wanted, dict):
        keyed = {str(key): item for key, item in given.items()} if isinstance(given, dict) else None
        return keyed is not None and keyed.keys() == wanted.keys() and all(same(keyed[k], wanted[k]) for k in wanted)
    if isinstance(wanted, float) and isinstance(given, (int, float)):
        return given == wanted or abs(given - wanted) <= 1e-6 * max(1, abs(wanted)) < float("inf")
    return bool(given == wanted)


def calls_in(text: str) -> Iterator[tuple[list[Any], list[Any]]]:
    """Each call's arguments, and the results of which any will do."""
    cases = json.loads(text)
    is_list = isinstance(cases, list)
    pairs = [(c["input"], c["output"]) for c in cases] if is_list else zip(cases["inputs"], cases["outputs"])  # noqa: B905
    for given, wanted in pairs:
        if isinstance(given, str):
            # LiveCodeBench's: a line of JSON for each.
            yield [json.loads(line) for line in given.strip().split("\n")], [json.loads(wanted)]
        else:
            # TACO puts most results in a list of one.
            yield given, [wanted, *wanted] if isinstance(wanted, list) and len(wanted) == 1 else [wanted]
