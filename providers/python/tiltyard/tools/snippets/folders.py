"""Where a snippet runs in an episode's own sandbox."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import site
import sys

from tiltyard.tools.snippets.system import libc

SIGNAL_AT_PARENTS_DEATH = 1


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
