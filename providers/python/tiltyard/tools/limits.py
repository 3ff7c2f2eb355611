"""The limits that a program sets on itself."""

import resource


def lower(limit: int, amount: int) -> None:
    try:
        resource.setrlimit(limit, (amount, amount))
    except (ValueError, OSError):
        # It may be lower already, and macOS has no limit on address space.
        return
