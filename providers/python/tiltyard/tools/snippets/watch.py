"""Holds a running snippet to its limits on time and output."""

from __future__ import annotations

import mmap
import os
import select
import time

from tiltyard.tools.snippets.system import read

#: However busy the machine, a snippet ends after this many times its limit: 25 s, where VerlTool's trainer waits 30.
PATIENCE = 2.5


def seconds_counted(pid: int, passed: float) -> float:
    """Others' endless loops do not use up a snippet's time, and its own processes do."""
    family, ticks, queued = [str(pid)], 0, 0
    for member in family:
        try:
            ticks += sum(map(int, read(f"/proc/{member}/stat").rpartition(b")")[2].split()[11:15]))
            for thread in os.listdir(f"/proc/{member}/task"):
                queued = max(queued, int(read(f"/proc/{member}/task/{thread}/schedstat").split()[1]))
                family += read(f"/proc/{member}/task/{thread}/children").decode().split()
        except OSError:
            continue
    return max(passed - queued / 1e9, ticks / os.sysconf("SC_CLK_TCK"))


def take(file: int, output: mmap.mmap) -> bool:
    count = os.readv(file, [memoryview(output)[output.tell() :]])
    output.seek(count, os.SEEK_CUR)
    return count > 0


def watch(pid: int, seconds: float, outputs: dict[int, mmap.mmap], woken: int) -> str:
    """Collects output until the snippet ends, which reaps it, or passes a limit. A child's end writes to `woken`."""
    start = time.monotonic()
    deadline = start + seconds
    files = [woken, *outputs]
    while True:
        for file in select.select(files, [], [], max(0, deadline - time.monotonic()))[0]:
            if file == woken:
                os.read(file, 256)
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    return str(os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status))
            elif not take(file, outputs[file]):
                if outputs[file].tell() == len(outputs[file]):
                    return "output"
                files.remove(file)
        if time.monotonic() >= deadline:
            passed = time.monotonic() - start
            counted = seconds_counted(pid, passed)
            if counted >= seconds - 0.01 or passed >= PATIENCE * seconds:
                return "time"
            deadline = min(time.monotonic() + seconds - counted, start + PATIENCE * seconds)
