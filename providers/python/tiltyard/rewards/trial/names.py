"""What a name means that the tests use and do not define."""

from __future__ import annotations

import builtins
import re
from importlib import import_module

from tiltyard.rewards.trial.end import End

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: What tests use without importing it. Left to the program, any of them could be made to agree with everything.
MODULES = """bisect cmath collections copy datetime decimal fractions functools heapq itertools json math np numpy
operator os random re statistics string sys time""".split()  # noqa: SIM905
NAMES = {
    **dict.fromkeys(("Counter", "OrderedDict", "defaultdict", "deque"), "collections"),
    **dict.fromkeys(("date", "datetime", "timedelta"), "datetime"),
    **dict.fromkeys(("inf", "isclose", "isinf", "isnan"), "math"),
    **{"Decimal": "decimal", "Fraction": "fractions", "deepcopy": "copy"},
}


class Names(dict):  # type: ignore[type-arg]
    """The tests' builtins. Only a name that is none of Python's own is looked up in the program."""

    def __init__(self, tests: End, entry: str | None, source: str) -> None:
        super().__init__({name: value for name, value in vars(builtins).items() if name != entry})
        self.tests, self.entry, self.source = tests, entry, source

    def __missing__(self, name: str) -> Any:
        if name != self.entry:
            for used in re.findall(rf"\b{name}\.(\w+)", self.source) if name in MODULES else []:
                module = import_module("numpy" if name == "np" else name)
                if hasattr(module, used):
                    return self.setdefault(name, module)
            if name in NAMES:
                return getattr(import_module(NAMES[name]), name)
        return self.tests.ask("name", name)
