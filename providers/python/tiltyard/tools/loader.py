"""Runs a program of ours from its command line alone, so that a sandbox needs none of our files.

It is run with `-c`. Its first argument names the program's modules, each after those that it imports. Their sources
come next, and then the arguments for the last one's `main`.
"""

import sys

# The work folder's modules are the agent's.
if "" in sys.path:
    sys.path.remove("")

from types import ModuleType


def load(names: "list[str]", sources: "list[str]") -> ModuleType:
    for name, source in zip(names, sources):  # noqa: B905
        module = sys.modules[name] = ModuleType(name)
        exec(compile(source, f"<{name}>", "exec"), vars(module))
    # They live on in their functions, and the agent's code cannot import them.
    for name in names:
        del sys.modules[name]
    return module


if __name__ == "__main__":
    names = sys.argv.pop(1).split()
    sources = [sys.argv.pop(1) for _ in names]
    sys.exit(load(names, sources).main())
