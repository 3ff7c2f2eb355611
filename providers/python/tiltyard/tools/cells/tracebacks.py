"""An error as IPython shows it."""

from __future__ import annotations

import linecache
import traceback
import types

#: How the name of a cell's file begins.
CELL = "<cell-"


def describe_frame(frame: types.FrameType, number: int) -> str:
    """In IPython's layout, but for the lines around a statement of several."""
    code = frame.f_code
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    place = f"Cell In[1], line {number}" if code.co_filename.startswith(CELL) else f"File {code.co_filename}:{number}"
    inside = "" if code.co_name == "<module>" else f", in {code.co_name}({', '.join(names)})"
    source = [(at, line.rstrip()) for at, line in enumerate(linecache.getlines(code.co_filename), 1) if line.strip()]
    if inside:
        last = max((at for _, _, at in getattr(code, "co_lines", list)() if at), default=number)
        source = [(at, line) for at, line in source if code.co_firstlineno <= at <= last]
    before, after = [each for each in source if each[0] < number], [each for each in source if each[0] >= number]
    shown = [
        (f"> {at}".rjust(7, "-") if at == number else str(at).rjust(7)) + f" {line}"
        for at, line in before[-2:] + after[:3]
    ]
    return "\n".join([place + inside, *shown, ""])


def describe_error(error: BaseException, depth: int = 0) -> str:
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    link = (
        "The above exception was the direct cause of the following exception:"
        if error.__cause__
        else "During handling of the above exception, another exception occurred:"
    )
    start = f"{describe_error(cause, depth + 1)}\n\n{link}\n\n" if cause and depth < 8 else "-" * 75 + "\n"
    # Without our own, which all have these globals once the modules are joined.
    frames = [each for each in traceback.walk_tb(error.__traceback__) if each[0].f_globals is not globals()]
    shown = [describe_frame(*each) for each in (frames if len(frames) <= 20 else frames[:10] + frames[-10:])]
    if len(frames) > 20:
        shown.insert(10, f"    [... skipping {len(frames) - 20} frames]\n")
    name = type(error).__name__
    return f"{start}{name:<41} Traceback (most recent call last)\n" + "\n".join([*shown, f"{name}: {error}"])
