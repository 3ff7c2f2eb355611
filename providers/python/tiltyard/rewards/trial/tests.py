"""The end that holds the tests. It takes its job on the first line, and reports on standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from importlib import import_module
from itertools import islice

from tiltyard.rewards.trial.calls import calls_in, same
from tiltyard.rewards.trial.end import End, Lost
from tiltyard.rewards.trial.names import Names
from tiltyard.rewards.trial.sources import LAZY_ANNOTATIONS, completed, run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LONGEST_ITERATOR = 100_000


class Unfit(BaseException):
    """A value of the tests' that cannot cross."""


class Tests(End):
    questions = 0
    unfit = ""

    def report(self, **news: Any) -> None:
        print(json.dumps(news), file=self.errors, flush=True)

    def ask(self, operation: str, *arguments: Any) -> Any:
        self.questions += 1
        try:
            return super().ask(operation, *arguments)
        except Unfit as error:
            self.unfit = str(error)
            raise

    def set_timer(self, seconds: float) -> None:
        """Its failure is the program's, and must not look like a test's."""
        try:
            super().ask("time", seconds)
        except Exception:
            raise self.lose("the program sent nonsense") from None

    def lend(self, value: Any) -> Any:
        if isinstance(value, Iterator):
            return ["iterator", self.encode(list(islice(value, LONGEST_ITERATOR)))]
        if isinstance(value, (KeysView, ValuesView, ItemsView)):
            return self.encode(list(value))
        if not callable(value):
            raise Unfit(f"hands the program a {type(value).__name__}, which is not plain data")
        return super().lend(value)

    def array(self, items: list[Any]) -> Any:
        return super().array(items) if "numpy" in sys.modules else items

    def perform(self, operation: str, *arguments: Any) -> Any:
        """The program may call the functions that it was handed, and look at nothing of theirs."""
        if operation != "call" or not any(arguments[0] is each for each in self.lent):
            raise AttributeError("a function of the tests' can only be called")
        function, given, named = arguments
        return function(*given, **named), []

    def prepare(self, job: dict[str, Any]) -> list[tuple[str, Callable[[], object]]]:
        entry = job.get("entry")
        if "calls" in job:

            def call(given: list[Any], wanted: list[Any]) -> None:
                result = self.ask("name", entry)(*given)
                if not any(same(result, each) for each in wanted):
                    raise AssertionError(f"expected {wanted[-1]!r:.200}, got {result!r:.200}")

            return [(f"{entry}{tuple(c[0])!r:.200}", lambda c=c: call(*c)) for c in calls_in(job["calls"])]  # type: ignore[misc]
        source = "\n".join(job["sources"])
        names = {"__name__": "tests", "__builtins__": Names(self, entry, source)}
        run(completed(job["prompt"]), "prompt.py", names)
        names.pop(entry or "", None)
        if "random" in source:
            import_module("random").seed(0)
        codes = [(each, compile(each, "tests.py", "exec", LAZY_ANNOTATIONS)) for each in job["sources"]]
        return [(each, lambda code=code: exec(code, names)) for each, code in codes]  # type: ignore[misc]

    def judge(self, job: dict[str, Any]) -> None:
        self.quieten(job["memory"])
        try:
            tests = self.prepare(job)
        except BaseException as error:
            return self.report(broken=f"they cannot be read: {describe(error)}")
        if self.input.readline() != b'["ready"]\n':
            return self.report(unstarted=True)
        self.report(count=len(tests))
        try:
            self.set_timer(job["seconds"])
            self.ask("load", job["prompt"], job["program"])
        except BaseException as error:
            return self.report(unloaded=describe(error))
        self.report()
        has_asked = job["skip"] > 0
        for text, test in tests[job["skip"] :]:
            before, failure = self.questions, ""
            try:
                self.set_timer(job["seconds"])
                test()
            except BaseException as error:
                failure = f"{describe(error)}, in {line_of(error, text).strip():.300}"
            asked = self.questions > before
            has_asked = has_asked or asked
            if self.unfit or (failure and not has_asked and not self.lost):
                return self.report(broken=f"a test {self.unfit or f'fails before it uses the program: {failure}'}")
            # A bare `except` must not hide that the program is gone.
            self.report(failure=failure or self.lost, asked=asked, lost=bool(self.lost))


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Lost) else f"{type(error).__name__}: {error!s:.300}".removesuffix(": ")


def line_of(error: BaseException, source: str) -> str:
    lines, found, trace = source.split("\n"), source, error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == "tests.py" and trace.tb_lineno <= len(lines):
            found = lines[trace.tb_lineno - 1]
        trace = trace.tb_next
    return found


def main() -> None:
    end = Tests()
    end.judge(json.loads(end.input.readline()))
