"""Asks math-verify whether answers equal references, one line of JSON after another.

SymPy reads a string by evaluating it as Python, so here Python refuses to compile anything but a numeral. A comparison
that passes its seconds of processor time ends this process with SIGPROF, which also stops a loop inside C.
"""

import json
import logging
import re
import resource
import signal
import sys
import traceback
from dataclasses import replace
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify
from sympy import Expr
from sympy.polys.monomials import MonomialOps

from tiltyard.tools.limits import lower

MEMORY = 2 << 30
#: A process that once held more is not used again. macOS counts it in bytes, and Linux in kilobytes.
BLOATED = 512 << (20 if sys.platform == "darwin" else 10)
#: As SymPy rewrites numbers and plain names before it evaluates them.
HARMLESS = re.compile(
    rb"from sympy import \*|(?:Integer \(\d+ \)|Float \('[\d.eE+-]+' \)|Symbol \('\w+' \)|[-+*/() ])*",
)
WORDS = re.compile(r"\\(?:text|mbox|math(?:rm|it|bf))")
#: math-verify rounds to six places, which would make all smaller numbers equal.
TINY = 1e-4

BOXED = LatexExtractionConfig(boxed_match_priority=0, try_extract_without_anchor=False)


def compile_only_numerals(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "compile" or (isinstance(arguments[0], bytes) and HARMLESS.fullmatch(arguments[0])):
        return
    # To simplify, SymPy writes code for a polynomial's arithmetic, from the number of its variables alone.
    if sys._getframe(1).f_code is MonomialOps._build.__code__:
        return
    # SymPy imports many of its modules late.
    if not any(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in traceback.walk_stack(None)):
        raise PermissionError("an answer is not code")


def read(text: str) -> list[Any]:
    """Gives its value, if it has one, and then its text as math-verify spells it."""
    # All from the first word on is dropped as a unit, so "5 \text{ or 4}" would be 5.
    words = WORDS.search(text)
    hides_number = words is not None and re.search(r"(?<!\^)(?<!\^\{)\d", text[words.end() :]) is not None
    spelling = replace(BOXED.normalization_config, units=not hides_number)
    config = replace(BOXED, normalization_config=spelling)
    return list(parse(f"\\boxed{{{text}}}", [config], extraction_mode="first_match", parsing_timeout=None))


def only_both_tiny(reference: Any, answer: Any) -> bool:
    if not all(isinstance(each, Expr) and each.is_number for each in (reference, answer)):
        return False
    try:
        wanted, given = reference.evalf(), answer.evalf()
        return bool(0 < abs(wanted) < TINY and abs(given - wanted) > abs(wanted) / 100)
    except (TypeError, ValueError, ArithmeticError):
        return False


def compare(reference: str, answer: str) -> dict[str, bool]:
    wanted, given = read(reference), read(answer)
    if all(isinstance(each, str) for each in wanted):
        spellings = [{"".join(each.split()) for each in side if isinstance(each, str)} for side in (wanted, given)]
        return {"equal": any(spellings[0] & spellings[1]), "asText": True}
    equal = verify(wanted, given, timeout_seconds=None) and not only_both_tiny(wanted[0], given[0])
    return {"equal": equal, "asText": False}


def main() -> None:
    logging.disable()
    lower(resource.RLIMIT_AS, MEMORY)
    lower(resource.RLIMIT_CORE, 0)
    answers, sys.stdout = sys.stdout, sys.stderr
    sys.addaudithook(compile_only_numerals)
    # math-verify turns every error into "not equal", a broken install's too.
    if compare(r"\frac{x}{2}", "0.5x") != {"equal": True, "asText": False}:
        sys.exit("math-verify does not work.")
    print("{}", file=answers, flush=True)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, request["seconds"])
        try:
            reply = compare(request["reference"], request["answer"])
        except Exception:
            # Or an answer could end this process, and so escape its score.
            reply = {"equal": False}
        signal.setitimer(signal.ITIMER_PROF, 0)
        spent = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > BLOATED
        print(json.dumps({**reply, "spent": spent}), file=answers, flush=True)
