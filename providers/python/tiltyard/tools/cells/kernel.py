"""Runs cells in one lasting namespace: with IPython if there is one, and else in its manner."""

from __future__ import annotations

import importlib
import json
import os
import resource
import signal
import sys
import sysconfig
import warnings
from collections.abc import Callable
from typing import NoReturn, TextIO

from tiltyard.tools.cells.plain import Plain
from tiltyard.tools.cells.plots import Plots
from tiltyard.tools.limits import lower


def with_ipython() -> Callable[[str], bool]:
    config = importlib.import_module("traitlets.config").Config()
    config.HistoryManager.enabled = False
    shells = importlib.import_module("IPython.core.interactiveshell")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shell = shells.InteractiveShell.instance(colors="NoColor", config=config)
    shell.register_magic_function(lambda line: None, magic_name="matplotlib")
    return lambda code: bool(shell.run_cell(code).success)


def send(file: int, message: object) -> None:
    rest = memoryview(json.dumps(message).encode() + b"\n")
    while rest:
        rest = rest[os.write(file, rest) :]


def text_stream(file: int) -> TextIO:
    return open(file, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)


def flush(stream: TextIO, text: str = "") -> bool:
    try:
        stream.write(text)
        stream.flush()
    except Exception:
        return False
    return True


def kernel(cells: int, results: int, memory: int, most_plots: int) -> NoReturn:
    # Each thread of a numerical library reserves memory, and many kernels share the machine.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ["MPLBACKEND"] = "Agg"
    streams = [text_stream(1), text_stream(2)]
    plots, pid, running = Plots(most_plots), os.getpid(), False
    if most_plots:
        sys.meta_path.insert(0, plots)
    try:
        run = with_ipython()
    except ImportError:
        run = Plain()
    sys.path.insert(0, "")
    sys.argv = [""]
    if memory:
        lower(resource.RLIMIT_AS, memory)

    def interrupt(*_: object) -> None:
        if running:
            raise KeyboardInterrupt

    send(results, {"packages": sysconfig.get_path("purelib")})
    for line in os.fdopen(cells, "rb"):
        # A cell may have replaced or closed any of these.
        signal.signal(signal.SIGINT, interrupt)
        sys.stdout, sys.stderr = streams = [
            each if flush(each) else text_stream(to) for to, each in enumerate(streams, 1)
        ]
        plots.drawn, success = [], False
        try:
            try:
                running = True
                success = run(json.loads(line)["code"])
                if os.getpid() == pid:
                    plots.draw()
            finally:
                running = False
        except BaseException as error:
            success = False
            flush(streams[0], f"{type(error).__name__}: {error}\n")
        for stream in (sys.stdout, sys.stderr, *streams):
            flush(stream)
        # A process that the cell forked has come to its end too.
        if os.getpid() != pid:
            break
        send(results, {"success": success, "plots": plots.drawn})
    os._exit(0)
