"""What the two ends share: how values, questions and errors cross between them."""

from __future__ import annotations

import builtins
import json
import os
import resource
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from importlib import import_module

from tiltyard.rewards.trial.remote import Remote
from tiltyard.tools.limits import lower

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LONGEST_LINE = 64 << 20

SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque, bytes, bytearray)}
MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, OrderedDict, dict)}
TYPES = {kind.__name__: kind for kind in (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict)}
#: Those that cross as text, each with its module.
SPELT = {"Decimal": "decimal", "Fraction": "fractions", "datetime": "datetime", "date": "datetime", "time": "datetime"}


class Lost(BaseException):
    """The other end is gone, or talks nonsense."""


class End:
    def __init__(self) -> None:
        self.input, self.output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self.errors = os.fdopen(os.dup(2), "w")
        self.lent: list[Any] = []
        self.lost = ""

    def quieten(self, memory: int) -> None:
        for number in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
        lower(resource.RLIMIT_AS, memory)
        lower(resource.RLIMIT_CORE, 0)

    def send(self, *message: Any) -> None:
        self.output.write(json.dumps(message).encode() + b"\n")
        self.output.flush()

    def lose(self, why: str) -> Lost:
        self.lost = self.lost or why
        return Lost(self.lost)

    def receive(self) -> tuple[str, list[Any]]:
        line = b"" if self.lost else self.input.readline(LONGEST_LINE)
        if not line:
            raise self.lose("the program ended, or passed its limit on time or memory")
        try:
            kind, *parts = json.loads(line)
            return str(kind), [self.decode(part) for part in parts]
        except Exception:
            raise self.lose("the program sent too much, or nonsense") from None

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, (bool, float, str)):
            return value
        if isinstance(value, int):
            return value if value.bit_length() < 64 else ["int", hex(value)]
        if isinstance(value, Remote):
            return ["yours", value.__at__[1]]
        for name, kind in SEQUENCES.items():
            if isinstance(value, kind):
                return [name, *map(self.encode, value)]
        for name, kind in MAPPINGS.items():
            if isinstance(value, kind):
                return [name, *map(self.encode, value.items())]
        if isinstance(value, complex):
            return ["complex", value.real, value.imag]
        if isinstance(value, (range, slice)):
            return [type(value).__name__, *map(self.encode, (value.start, value.stop, value.step))]
        if isinstance(value, type) and any(value is kind for kind in TYPES.values()):
            return ["type", value.__name__]
        module, name = type(value).__module__, type(value).__name__
        if SPELT.get(name) == module:
            return [name, str(value)]
        if (module, name) == ("datetime", "timedelta"):
            return [name, value.days, value.seconds, value.microseconds]
        if module == "numpy" and hasattr(value, "tolist"):
            return ["array", self.encode(value.tolist())] if value.shape else self.encode(value.item())
        return self.lend(value)

    def lend(self, value: Any) -> Any:
        self.lent.append(value)
        return ["mine", len(self.lent) - 1]

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        name, items = value[0], [self.decode(item) for item in value[1:]]
        if name in SEQUENCES:
            return SEQUENCES[name](items)
        if name in MAPPINGS:
            return MAPPINGS[name](dict(items))
        if name in SPELT:
            kind = getattr(import_module(SPELT[name]), name)
            return getattr(kind, "fromisoformat", kind)(*items)
        makers: dict[str, Callable[..., Any]] = {
            "int": lambda digits: int(digits, 16),
            "mine": lambda handle: Remote(self, int(handle)),
            "yours": self.lent.__getitem__,
            "type": TYPES.__getitem__,
            "iterator": iter,
            "timedelta": lambda *parts: import_module("datetime").timedelta(*parts),
            "array": self.array,
            **{each.__name__: each for each in (complex, range, slice)},
        }
        return makers[name](*items)

    def array(self, items: list[Any]) -> Any:
        return import_module("numpy").array(items)

    def ask(self, operation: str, *arguments: Any) -> Any:
        self.send(operation, *map(self.encode, arguments))
        while True:
            kind, parts = self.receive()
            if kind == "value":
                return parts[0]
            if kind == "raised":
                raise error_like(parts[0], parts[1], may_stop=operation == "next")
            self.answer(kind, parts)

    def answer(self, operation: str, arguments: list[Any]) -> None:
        try:
            value = self.encode(self.perform(operation, *arguments))
        except Lost:
            raise
        except BaseException as error:
            self.send("raised", ["list", *(kind.__name__ for kind in type(error).__mro__)], str(error)[:1000])
        else:
            self.send("value", value)

    def perform(self, operation: str, *arguments: Any) -> Any:
        raise NotImplementedError


def error_like(kinds: list[str], message: str, may_stop: bool) -> Exception:
    """Never one that ends a test, or a loop of the tests', as if all were well."""
    for name in kinds:
        kind = getattr(builtins, name, None)
        if isinstance(kind, type) and issubclass(kind, Exception) and (may_stop or kind is not StopIteration):
            try:
                return kind(str(message))
            except TypeError:
                continue
    return RuntimeError(f"{kinds[0]}: {message}")
