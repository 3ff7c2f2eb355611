"""Calls to the system with nothing in between: no buffers, and no objects for files."""

from __future__ import annotations

import ctypes
import os

libc = ctypes.PyDLL(None, use_errno=True)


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
