"""Runs snippets of Python one after another, each in a fork of this warm process.

Its argument is a JSON object of settings, and it prints an empty line when it is ready. A job is the line
`SECONDS PREAMBLE CODE_BYTES STDIN_BYTES` and those bytes. Its answer is the line `HOW STDOUT_BYTES STDERR_BYTES FOLDER`
and those bytes. HOW is an exit code, a signal's negative number, `time` or `output`, and FOLDER held `main.py`.

With `nests` each snippet gets a sandbox that is gone before the answer is sent. No job and no output ever lies in the
memory that a later fork inherits.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import gc
import json
import mmap
import os
import resource
import select
import sys
from typing import Any, NoReturn

from tiltyard.tools.limits import lower
from tiltyard.tools.snippets.folders import Folders
from tiltyard.tools.snippets.nests import Nests
from tiltyard.tools.snippets.script import leave, main_module, reseed, run
from tiltyard.tools.snippets.system import libc, write, write_file
from tiltyard.tools.snippets.watch import take, watch


def read_job() -> tuple[bytes, bool, bytes, bytes]:
    head, _, first = os.read(0, 4096).partition(b"\n")
    if not head:
        os._exit(0)
    seconds, preamble, code_bytes, stdin_bytes = head.split()
    parts, left = [first], int(code_bytes) + int(stdin_bytes) - len(first)
    while left > 0:
        parts.append(os.read(0, left) or os._exit(0))
        left -= len(parts[-1])
    body = b"".join(parts)
    return seconds, preamble == b"1", body[: int(code_bytes)], body[int(code_bytes) :]


class Runner:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.memory: int = settings["memory"]
        self.most: int = settings["outputBytes"]
        for name in settings["preload"]:
            __import__(name)
        self.mains = [main_module(False), main_module(True)]
        self.place = Nests(bool(settings["preload"])) if settings["nests"] else Folders()
        self.woken, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        lower(resource.RLIMIT_CORE, 0)
        sys.path.insert(0, os.getcwd())
        del sys.argv[1:]
        # Or a collection in a fork would copy every page.
        gc.freeze()

    def as_fork(self, began: int, out: int, err: int) -> NoReturn:
        """All that can fail through no doing of the snippet's comes before the word that it has begun."""
        _signal.set_wakeup_fd(-1)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        os.setsid()
        reseed()
        seconds, preamble, source, stdin = read_job()
        path, input_path = self.place.folder + "/main.py", self.place.folder + "/stdin" if stdin else os.devnull
        write_file(path, source)
        write_file(input_path, stdin)
        os.write(began, seconds)
        for file, number in ((os.open(input_path, os.O_RDONLY), 0), (out, 1), (err, 2)):
            os.dup2(file, number)
        os.closerange(3, 1024)
        lower(resource.RLIMIT_AS, self.memory)
        if preamble:
            sys.setrecursionlimit(600_000)
        main = self.mains[preamble]
        code, inherited = 1, len(vars(main))
        try:
            self.place.settle()
            code = run(path, source, main)
        finally:
            leave(code, vars(main), inherited)

    def serve_one(self) -> bool:
        """Forks before the job comes, so that a caller waits only for the snippet."""
        (began, *files), ends = zip(os.pipe(), os.pipe(), os.pipe())  # noqa: B905
        pid = self.place.fork()
        if pid == 0:
            self.as_fork(*ends)
        for end in ends:
            os.close(end)
        seconds = os.read(began, 64)
        os.close(began)
        if not seconds:
            return False
        outputs = {file: mmap.mmap(-1, self.most, flags=mmap.MAP_PRIVATE) for file in files}
        how = watch(pid, float(seconds), outputs, self.woken)

        # Where it is already gone, there is nothing to do about it.
        libc.kill(-pid, _signal.SIGKILL)
        if how in ("time", "output"):
            libc.kill(pid, _signal.SIGKILL)
            os.waitpid(pid, 0)
        self.place.clear()
        for file, output in outputs.items():
            while select.select([file], [], [], 0)[0] and take(file, output):
                pass
            os.close(file)
        out, err = outputs.values()
        # It may have ended before the last of its output was read.
        if how != "time" and self.most in (out.tell(), err.tell()):
            how = "output"
        head = f"{how} {out.tell()} {err.tell()} {self.place.folder}\n".encode()
        parts = [memoryview(head), memoryview(out)[: out.tell()], memoryview(err)[: err.tell()]]
        sent = os.writev(1, parts)
        for part in parts:
            write(1, part[sent:])
            sent = max(0, sent - len(part))
        return True


def main() -> None:
    # What a preloaded module prints is not part of an answer.
    answers = os.dup(1)
    os.dup2(2, 1)
    runner = Runner(json.loads(sys.argv[1]))
    sys.stdout.flush()
    os.dup2(answers, 1)
    os.close(answers)
    os.write(1, b"\n")
    while runner.serve_one():
        pass
