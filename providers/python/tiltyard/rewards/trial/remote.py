"""What one end holds in place of an object that stays at the other."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tiltyard.rewards.trial.end import End

#: Methods by which tests ask a text, a set or an array for the verdict itself.
VERDICTS = {"startswith", "endswith", "equals", "all", "any", *(n for n in dir(str) + dir(set) if n.startswith("is"))}

OPERATIONS: dict[str, Callable[..., Any]] = {
    "getattr": getattr,
    "setattr": setattr,
    "getitem": lambda target, key: target[key],
    "setitem": lambda target, key, value: target.__setitem__(key, value),
    "instancecheck": lambda kind, value: isinstance(value, kind),
    **{each.__name__: each for each in (bool, iter, len, next, repr, str)},
}


class Remote:
    """An object at the other end."""

    def __init__(self, end: End, handle: int) -> None:
        vars(self)["__at__"] = (end, handle)

    def __ask__(self, operation: str, *arguments: Any) -> Any:
        return self.__at__[0].ask(operation, self, *arguments)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        result, after = self.__ask__("call", list(arguments), named)
        # Otherwise a program would pass `f(x) == sorted(x)` by emptying x.
        if result is None:
            for old, new in zip([*arguments, *named.values()], after):  # noqa: B905
                refill(old, new)
        return result

    def __getattr__(self, name: str) -> Any:
        if name in VERDICTS or name.startswith("__"):
            raise AttributeError(f"an object of the program's own is not asked for .{name}")
        return self.__ask__("getattr", name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Remote):
            raise TypeError("two objects of the program's own cannot be compared")
        return False

    __hash__ = object.__hash__


def asking(operation: str) -> Callable[..., Any]:
    return lambda self, *arguments: self.__ask__(operation, *arguments)


for operation in OPERATIONS.keys() - {"getattr"}:
    setattr(Remote, f"__{operation}__", asking(operation))


def refill(old: Any, new: Any) -> None:
    if isinstance(old, (list, bytearray, deque)):
        old.clear()
        old.extend(new)
    elif isinstance(old, (dict, set)):
        old.clear()
        old.update(new)
