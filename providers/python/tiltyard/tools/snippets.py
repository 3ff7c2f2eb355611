"""Runs snippets of Python one after another, each in a fork of this warm process.

Its argument is a JSON object of settings, and it prints an empty line when it is ready. A job is the line
`SECONDS PREAMBLE CODE_BYTES STDIN_BYTES` and those bytes. Its answer is the line `HOW STDOUT_BYTES STDERR_BYTES FOLDER`
and those bytes. HOW is an exit code, a signal's negative number, `time` or `output`, and FOLDER held `main.py`.

With `nests` it has the powers of a user namespace, and gives each snippet a sandbox that is gone before the answer is
sent. No job and no output ever lies in the memory that a later fork inherits.

A call's cost is mostly the pages that it touches, so the path of a call keeps to the plainest functions.
"""

from __future__ import annotations

import sys

# The work folder's modules are for snippets.
if "" in sys.path:
    sys.path.remove("")

import _io
import _signal  # type: ignore[import-not-found]
import atexit
import builtins
import ctypes
import fcntl
import gc
import json
import mmap
import os
import random
import resource
import select
import site
import struct
import time
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NoReturn

#: Each is imported whole and by name, in this order, before a snippet that asks for it.
PREAMBLE = """string re datetime collections heapq bisect copy math random statistics itertools functools operator io
sys json builtins typing""".split()  # noqa: SIM905
#: However busy the machine, a snippet ends after this many times its limit: 25 s, where VerlTool's trainer waits 30.
PATIENCE = 2.5
LARGEST_FILE = 500 << 20

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = (1 << bit for bit in (17, 27, 28, 29, 30))
READ_ONLY, NO_SUID_OR_DEVICES, NO_EXEC, REMOUNT, BIND, RECURSIVE = 1, 6, 8, 32, 4096, 16384
SET_INTERFACE_FLAGS, LOOPBACK_UP = 0x8914, struct.pack("16sH22x", b"lo", 0x41)
SIGNAL_AT_PARENTS_DEATH = 1
NO_CAPABILITIES = (struct.pack("Ii", 0x20080522, 0), bytes(24))
OWN_USER = (("setgroups", b"deny"), ("uid_map", b"1000 0 1"), ("gid_map", b"1000 0 1"))

libc = ctypes.PyDLL(None, use_errno=True)
flush_c_streams = libc.fflush


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def read(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 1 << 14)
    finally:
        os.close(file)


def write(file: int, data: bytes | memoryview) -> None:
    while data:
        data = data[os.write(file, data) :]


def write_file(path: str, data: bytes, folder: int | None = None) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=folder)
    write(file, data)
    os.close(file)


def lower(limit: int, amount: int) -> None:
    try:
        resource.setrlimit(limit, (amount, amount))
    except (ValueError, OSError):
        # It may be lower already, and macOS has no limit on address space.
        return


class Folders:
    """Gives each fork a folder for its own two files, and the rest of the sandbox as it is."""

    def __init__(self) -> None:
        import shutil
        import tempfile

        self.make, self.remove = tempfile.mkdtemp, shutil.rmtree
        self.folder = ""
        self.known_paths = self.path_files()

    @staticmethod
    def path_files() -> set[tuple[str, str]]:
        folders = filter(os.path.isdir, site.getsitepackages())
        return {(folder, name) for folder in folders for name in os.listdir(folder) if name.endswith(".pth")}

    def settle(self) -> None:
        """Finds what has been installed since this Python started."""
        if site.USER_SITE not in sys.path:
            site.addusersitepackages(set(sys.path))
        for folder, name in sorted(self.path_files() - self.known_paths):
            site.addpackage(folder, name, None)

    def fork(self) -> int:
        self.folder = self.make()
        pid = os.fork()
        if pid == 0 and sys.platform == "linux":
            libc.prctl(SIGNAL_AT_PARENTS_DEATH, _signal.SIGKILL)
        return pid

    def clear(self) -> None:
        self.remove(self.folder, ignore_errors=True)


class Nests:
    """Gives each fork a sandbox, of new namespaces and empty folders in memory."""

    folder = "/tmp"

    def __init__(self, runs_hooks: bool) -> None:
        self.runs_hooks = runs_hooks
        self.work = os.getcwd()
        self.folders = [os.fsencode(path) for path in (self.work, os.environ["HOME"], self.folder, "/dev/shm")]
        self.size = b"size=%d" % LARGEST_FILE
        self.own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
        self.unused_network = b""
        # Looked up once, and not in every fork.
        self.mount, self.unshare, self.capset = libc.mount, libc.unshare, libc.capset
        with open("/proc/self/mounts", "rb") as mounts:
            paths = [line.split()[1].decode("unicode_escape").encode("latin-1") for line in mounts]
        # Python itself may be installed under /tmp.
        inside = [path for path in paths if path.startswith(tuple(folder + b"/" for folder in self.folders))]
        self.kept = [path for path in inside if not any(path.startswith(other + b"/") for other in inside)]
        # What one snippet could write there, the next would find.
        for path in paths:
            flags = os.statvfs(path).f_flag if path != b"/proc" and os.path.exists(path) else READ_ONLY
            if not flags & READ_ONLY:
                locked = flags & (NO_SUID_OR_DEVICES | NO_EXEC)
                checked(self.mount(None, path, None, REMOUNT | BIND | READ_ONLY | locked, None))
        lower(resource.RLIMIT_FSIZE, LARGEST_FILE)
        # A fork that wakes then does not cut into another's turn. Where that is refused, it is only slower.
        libc.sched_setscheduler(0, os.SCHED_BATCH, bytes(4))

    @staticmethod
    def network_traces() -> bytes:
        return read("/proc/self/net/dev") + read("/proc/self/net/unix")

    def fork(self) -> int:
        """The fork is its namespace's first process, so all that it starts ends with it."""
        # A network is slow to make and to remove, so one that shows no trace of use serves the next snippet too.
        if self.network_traces() != self.unused_network:
            checked(self.unshare(NEW_NETWORK))
            any_socket = checked(libc.socket(1, 1, 0))
            fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, LOOPBACK_UP)
            os.close(any_socket)
            self.unused_network = self.network_traces()
        checked(self.unshare(NEW_PIDS))
        # Python's own fork only adds care for threads, and there are none unless a module was preloaded.
        pid = os.fork() if self.runs_hooks else checked(libc.fork())
        if pid:
            checked(libc.setns(self.own_pids, NEW_PIDS))
        else:
            self.enter()
        return pid

    def enter(self) -> None:
        checked(self.unshare(NEW_MOUNTS | NEW_IPC))
        writable = os.open("/proc/self", os.O_RDONLY)
        checked(self.mount(b"proc", b"/proc", b"proc", READ_ONLY | NO_SUID_OR_DEVICES | NO_EXEC, None))
        kept = [(path, os.open(path, os.O_PATH), os.path.isdir(path)) for path in self.kept]
        for folder in self.folders:
            checked(self.mount(b"tmpfs", folder, b"tmpfs", NO_SUID_OR_DEVICES, self.size))
        for path, file, is_folder in kept:
            os.makedirs(path if is_folder else os.path.dirname(path), exist_ok=True)
            if not is_folder:
                os.mknod(path)
            checked(self.mount(b"/proc/self/fd/%d" % file, path, None, BIND | RECURSIVE, None))
        os.chdir(self.work)
        checked(self.unshare(NEW_USERS))
        for name, text in OWN_USER:
            write_file(name, text, writable)
        checked(self.capset(*NO_CAPABILITIES))

    def settle(self) -> None:
        """Nothing can have been installed."""

    def clear(self) -> None:
        """Its folders went with its last process."""


def main_module(preamble: bool) -> ModuleType:
    main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    whole, by_name = (PREAMBLE, PREAMBLE[:-2]) if preamble else ([], [])
    lines = [f"from {name} import *" for name in whole] + [f"import {name}" for name in by_name]
    exec("\n".join([*lines, "import sys, os, io, ast"]), vars(main))
    return main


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


def run(path: str, source: bytes, main: ModuleType) -> int:
    """As `python main.py` would. Gives the exit code."""
    main.__file__ = sys.argv[0] = path
    sys.modules["__main__"] = main
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 255
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def flush(streams: Iterable[Any]) -> None:
    for stream in streams:
        try:
            stream.flush()
        except (ValueError, OSError, AttributeError):
            continue


def leave(code: int, names: dict[str, Any], inherited: int) -> NoReturn:
    """The part of Python's own exit that a program can notice, at a fraction of its cost."""
    try:
        threading = sys.modules.get("threading")
        if threading and len(threading._active) > 1:
            threading._shutdown()
        atexit._run_exitfuncs()
        flush((sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
        # A daemon thread may still need them.
        while len(names) > inherited and not (threading and len(threading._active) > 1):
            names.popitem()
        # What was there before the fork is frozen, and not listed.
        flush([*(each for each in gc.get_objects() if issubclass(type(each), _io._IOBase)), sys.__stdout__])
        flush_c_streams(None)
    finally:
        os._exit(code)


def reseed() -> None:
    random.seed(int.from_bytes(os.urandom(16), "big"))
    for module in ("numpy.random", "sympy.core.random", "torch"):
        if module in sys.modules:
            sys.modules[module].seed()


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

    def watch(self, pid: int, seconds: float, outputs: dict[int, mmap.mmap]) -> str:
        """Collects output until the snippet ends, which reaps it, or passes a limit."""
        start = time.monotonic()
        deadline = start + seconds
        files = [self.woken, *outputs]
        while True:
            for file in select.select(files, [], [], max(0, deadline - time.monotonic()))[0]:
                if file == self.woken:
                    os.read(file, 256)
                    ended, status = os.waitpid(pid, os.WNOHANG)
                    if ended:
                        return str(os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status))
                elif not take(file, outputs[file]):
                    if outputs[file].tell() == self.most:
                        return "output"
                    files.remove(file)
            if time.monotonic() >= deadline:
                passed = time.monotonic() - start
                counted = seconds_counted(pid, passed)
                if counted >= seconds - 0.01 or passed >= PATIENCE * seconds:
                    return "time"
                deadline = min(time.monotonic() + seconds - counted, start + PATIENCE * seconds)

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
        how = self.watch(pid, float(seconds), outputs)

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
        head = f"{how} {out.tell()} {err.tell()} {self.place.folder}\n".encode()
        parts = [memoryview(head), memoryview(out)[: out.tell()], memoryview(err)[: err.tell()]]
        sent = os.writev(1, parts)
        for part in parts:
            write(1, part[sent:])
            sent = max(0, sent - len(part))
        return True


if __name__ == "__main__":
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
