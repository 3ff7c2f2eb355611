"""Starts the kernel as a child, stays free to signal it, and keeps a bounded part of what it prints.

Its arguments are the bytes of address space (0 for no limit) and the most plots of a cell. Each line of input is JSON:
`{"code": ...}`, or `{"signal": NUMBER, "group": BOOL}`. It answers with a line of JSON when the kernel is ready, after
each cell, and when the kernel has ended.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import sys
from typing import Any

from tiltyard.tools.cells.kernel import kernel, send
from tiltyard.tools.cells.plots import PLOT_BYTES

HEAD_BYTES = 420_000
TAIL_BYTES = 20_000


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
        sources = [*held, wake, stdout.source, stderr.source]
        readable, writable, _ = select.select(sources, [cells] if unsent else [], [])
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
