"""The quickstart's work folder and two tools, for TRL. They are in memory, so it waits for no server or sandbox."""

from posixpath import dirname, join, normpath

WORK = "/task"


def _absolute(path: str) -> str:
    return normpath(join(WORK, path))


class Folder:
    """Replies about files are worded as the filesystem server words them, so that they are as many tokens."""

    def reset(self, files: list[str], **_: object) -> None:
        self.files = {_absolute(each) for each in files}
        self.folders = {WORK, *map(dirname, self.files)}

    def list_directory(self, path: str) -> str:
        """Lists a folder.

        Args:
            path: The folder.
        """
        folder = _absolute(path)
        if folder in self.files:
            return f"Error: ENOTDIR: not a directory, scandir '{folder}'"
        if folder not in self.folders:
            return self._refusal(folder) or f"Error: ENOENT: no such file or directory, scandir '{folder}'"
        inside = sorted(each for each in self.files | self.folders if dirname(each) == folder)
        return "\n".join(f"[{'FILE' if each in self.files else 'DIR'}] {each[len(folder) + 1 :]}" for each in inside)

    def move_file(self, source: str, destination: str) -> str:
        """Moves a file.

        Args:
            source: Its path.
            destination: Its new path.
        """
        old, new = _absolute(source), _absolute(destination)
        if refusal := self._refusal(old) or self._refusal(new):
            return refusal
        if new in self.files | self.folders:
            return f"Error: Destination already exists: {new}"
        if old not in self.files or dirname(new) not in self.folders:
            return f"Error: ENOENT: no such file or directory, rename '{old}' -> '{new}'"
        self.files ^= {old, new}
        return f"Successfully moved {source} to {destination}"

    def _refusal(self, path: str) -> str | None:
        if f"{path}/".startswith(f"{WORK}/"):
            return None
        return f"Error: Access denied - path outside allowed directories: {path} not in {WORK}"


def reward(environments: list[Folder], wanted: list[list[str]], **_: object) -> list[float]:
    return [float(each.files >= set(map(_absolute, files))) for each, files in zip(environments, wanted, strict=True)]
