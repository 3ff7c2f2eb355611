"""Runs cells of Python in one lasting namespace: with IPython if there is one, and else in its manner.

The cells run in a child, the kernel. This process stays free to signal it, and keeps a bounded part of what it prints.
Its arguments are the bytes of address space (0 for no limit) and the most plots of a cell. Each line of input is JSON:
`{"code": ...}`, or `{"signal": NUMBER, "group": BOOL}`. It answers with a line of JSON when the kernel is ready, after
each cell, and when the kernel has ended.
"""

from __future__ import annotations

import sys

# The work folder's modules are for cells.
if "" in sys.path:
    sys.path.remove("")

import ast
import base64
import builtins
import contextlib
import importlib.machinery
import io
import json
import linecache
import os
import pprint
import resource
import select
import signal
import subprocess
import sysconfig
import textwrap
import traceback
import types
import warnings
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

if TYPE_CHECKING:
    from collections.abc import Callable

HEAD_BYTES = 420_000
TAIL_BYTES = 20_000
PLOT_BYTES = 8 * 2**20
CELL = "<cell-"


class Plots:
    """An import hook. As in a notebook, a figure is drawn and closed at `show`, or at the end of its cell."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.drawn: list[str] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == "matplotlib.pyplot" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_patch(pyplot: Any) -> None:
                load(pyplot)
                pyplot.show = lambda *args, **options: self.draw()

            spec.loader.exec_module = load_and_patch
        return spec

    def draw(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not pyplot or not self.most:
            return
        try:
            for number in pyplot.get_fignums():
                figure, file = pyplot.figure(number), io.BytesIO()
                if not (figure.axes or figure.images):
                    continue
                if len(self.drawn) < self.most:
                    figure.savefig(file, format="png", dpi=min(figure.dpi, 2000 / max(figure.get_size_inches())))
                if 0 < file.tell() <= PLOT_BYTES - sum(map(len, self.drawn)):
                    self.drawn.append(base64.b64encode(file.getvalue()).decode())
                else:
                    print("A plot is not shown: the cell has too many, or too large ones.", file=sys.stderr)
        finally:
            pyplot.close("all")


def with_ipython() -> Callable[[str], bool]:
    config = importlib.import_module("traitlets.config").Config()
    config.HistoryManager.enabled = False
    shells = importlib.import_module("IPython.core.interactiveshell")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shell = shells.InteractiveShell.instance(colors="NoColor", config=config)
    shell.register_magic_function(lambda line: None, magic_name="matplotlib")
    return lambda code: bool(shell.run_cell(code).success)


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
    frames = [each for each in traceback.walk_tb(error.__traceback__) if each[0].f_globals is not globals()]
    shown = [describe_frame(*each) for each in (frames if len(frames) <= 20 else frames[:10] + frames[-10:])]
    if len(frames) > 20:
        shown.insert(10, f"    [... skipping {len(frames) - 20} frames]\n")
    name = type(error).__name__
    return f"{start}{name:<41} Traceback (most recent call last)\n" + "\n".join([*shown, f"{name}: {error}"])


class Plain:
    """IPython's `Out`, `_`, `display`, `!command`, top-level `await` and tracebacks, on the standard library."""

    def __init__(self) -> None:
        # Its own module stays alive in its functions.
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        self.names = vars(main)
        self.count = 0
        self.loop: Any = None
        vars(builtins)["display"] = lambda *values: print(*map(self.pretty, values), sep="\n")
        vars(builtins)["__system__"] = lambda line: subprocess.run(line, shell=True) and None

    @staticmethod
    def pretty(value: object) -> str:
        if isinstance(value, type):
            return f"{value.__module__}.{value.__qualname__}".replace("builtins.", "")
        if type(value) is set and value:
            with contextlib.suppress(TypeError):
                return "{" + repr(sorted(value))[1:-1] + "}"
        return pprint.pformat(value, width=79, sort_dicts=False) if type(value) in (list, tuple, dict) else repr(value)

    @staticmethod
    def translate(line: str) -> str:
        words = line.lstrip()
        indent = line[: len(line) - len(words)]
        if words.startswith("%matplotlib"):
            return f"{indent}pass"
        return f"{indent}__system__({words[1:]!r})" if words.startswith("!") else line

    def parse(self, code: str, name: str) -> Any:
        flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        with contextlib.suppress(SyntaxError):
            return compile(code, name, "exec", flags, dont_inherit=True)
        return compile("\n".join(map(self.translate, code.split("\n"))), name, "exec", flags, dont_inherit=True)

    def evaluate(self, compiled: types.CodeType) -> Any:
        value = eval(compiled, self.names)
        if not compiled.co_flags & 0x80:  # CO_COROUTINE
            return value
        self.loop = self.loop or importlib.import_module("asyncio").new_event_loop()
        return self.loop.run_until_complete(value)

    def __call__(self, code: str) -> bool:
        self.count += 1
        name, code = f"{CELL}{self.count}>", textwrap.dedent(code) + "\n"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        try:
            tree = self.parse(code, name)
            shows = tree.body and isinstance(tree.body[-1], ast.Expr)
            last = ast.Expression(tree.body.pop().value if shows else ast.Constant(None, lineno=1, col_offset=0))
            parts = [
                compile(part, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
                for part, mode in ((tree, "exec"), (last, "eval"))
            ]
        except (SyntaxError, ValueError) as error:
            print("".join(traceback.format_exception_only(type(error), error)).replace(f'File "{name}"', "Cell In[1]"))
            return False
        try:
            self.evaluate(parts[0])
            value = self.evaluate(parts[1])
            if value is not None:
                self.names["_"], text = value, self.pretty(value)
                print("Out[0]: ", text, sep="\n" if "\n" in text else "")
        except BaseException as error:
            print(describe_error(error))
            return False
        return True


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
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))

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
        if os.getpid() != pid:
            break
        send(results, {"success": success, "plots": plots.drawn})
    os._exit(0)


class Output:
    """The two ends of what comes through a pipe."""

    def __init__(self) -> None:
        self.source, self.sink = os.pipe()
        os.set_blocking(self.source, False)
        self.head, self.tail, self.size = b"", b"", 0

    def read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self.source, 2**20)
            room = HEAD_BYTES - len(self.head)
            self.head += data[:room]
            self.tail = (self.tail + data[room:])[-TAIL_BYTES:]
            self.size += len(data)

    def take(self) -> str:
        self.read()
        missing = self.size - len(self.head) - len(self.tail)
        data = self.head + (b"\n[%d bytes left out]\n" % missing if missing else b"") + self.tail
        self.head, self.tail, self.size = b"", b"", 0
        return data.decode(errors="replace")


def supervise(pid: int, cells: int, results: int, stdout: Output, stderr: Output) -> None:
    """Returns when the kernel or the input has ended. Nothing here waits on the kernel."""
    held = {0: bytearray(), results: bytearray()}
    unsent = bytearray()
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    os.set_blocking(cells, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(waker)

    def answer(message: dict[str, Any]) -> None:
        send(1, {**message, "stdout": stdout.take(), "stderr": stderr.take()})

    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return answer({"exit": 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)})
        readable, writable, _ = select.select([*held, wake, stdout.source, stderr.source], [cells] * bool(unsent), [])
        if writable:
            del unsent[: os.write(cells, unsent)]
        for output in (stdout, stderr):
            if output.source in readable:
                output.read()
        if wake in readable:
            os.read(wake, 4096)
        for source in held.keys() & readable:
            data = os.read(source, 2**20)
            held[source] += data
            if not data or len(held[results]) > 2 * PLOT_BYTES:
                return None
            if b"\n" not in data:
                continue
            *lines, held[source] = held[source].split(b"\n")
            for line in lines:
                message = json.loads(line)
                if source == results:
                    answer(message)
                elif "code" in message:
                    unsent += line + b"\n"
                else:
                    with contextlib.suppress(OSError):
                        (os.killpg if message["group"] else os.kill)(pid, message["signal"])


def main() -> None:
    memory, most_plots = map(int, sys.argv[1:])
    # This process keeps both ends of each pipe, so none ever reads as closed.
    cells, results, stdout, stderr = os.pipe(), os.pipe(), Output(), Output()
    pid = os.fork()
    if pid == 0:
        os.setpgid(0, 0)
        for to, source in enumerate((os.open(os.devnull, os.O_RDONLY), stdout.sink, stderr.sink)):
            os.dup2(source, to)
        os.close(cells[1])
        kernel(cells[0], results[1], memory, most_plots)
    try:
        supervise(pid, cells[1], results[0], stdout, stderr)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
