"""The end that holds the model's program. Its argument is the bytes of address space that it may use."""

from __future__ import annotations

import signal
import sys
from types import ModuleType

from tiltyard.rewards.trial.end import End
from tiltyard.rewards.trial.remote import OPERATIONS
from tiltyard.rewards.trial.sources import completed, run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Program(End):
    def serve(self, memory: int) -> None:
        self.quieten(memory)
        self.module = sys.modules["solution"] = ModuleType("solution")
        self.send("ready")
        while True:
            self.answer(*self.receive())

    def perform(self, operation: str, *arguments: Any) -> Any:
        names = vars(self.module)
        if operation == "time":
            # Its signal ends the process.
            return signal.setitimer(signal.ITIMER_PROF, *arguments)
        if operation == "load":
            prompt, code = arguments
            is_body = prompt and code.lstrip("\n")[:1].isspace()
            for source in [f"{prompt.rstrip()}\n{code}"] if is_body else [completed(prompt), code]:
                run(source, "solution.py", names)
            return None
        if operation == "name":
            (name,) = arguments
            if hasattr(names.get("Solution"), name) and name not in names:
                return getattr(names["Solution"](), name)
            if name not in names:
                raise NameError(f"the program does not define {name}")
            return names[name]
        if operation == "call":
            function, given, named = arguments
            result = function(*given, **named)
            return result, [*given, *named.values()] if result is None else []
        return OPERATIONS[operation](*arguments)


def main() -> None:
    Program().serve(int(sys.argv.pop()))
