"""Where a snippet runs that has a sandbox to itself. It takes the powers of a user namespace."""

from __future__ import annotations

import fcntl
import os
import resource
import struct

from tiltyard.tools.limits import lower
from tiltyard.tools.snippets.system import checked, libc, read, write_file

LARGEST_FILE = 500 << 20

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = (1 << bit for bit in (17, 27, 28, 29, 30))
READ_ONLY, NO_SUID_OR_DEVICES, NO_EXEC, REMOUNT, BIND, RECURSIVE = 1, 6, 8, 32, 4096, 16384
SET_INTERFACE_FLAGS, LOOPBACK_UP = 0x8914, struct.pack("16sH22x", b"lo", 0x41)
UNIX, STREAM = 1, 1
NO_CAPABILITIES = (struct.pack("Ii", 0x20080522, 0), bytes(24))
OWN_USER = (("setgroups", b"deny"), ("uid_map", b"1000 0 1"), ("gid_map", b"1000 0 1"))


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
            any_socket = checked(libc.socket(UNIX, STREAM, 0))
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
