"""What the race gives a peer, and the lines by which the race times it."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict


@dataclass(frozen=True)
class Row:
    prompt: str
    answer: str


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    filler: str

    def follow(self, value: int) -> str:
        return f"{self.filler} Server 000000000. Next: {(value * 7 + 3) % 900_000 + 100_000}"


@dataclass(frozen=True)
class Workload:
    """`Workload` of ../chain.ts."""

    url: str
    model: str
    system: str
    rows: list[Row]
    concurrency: int
    tool: Tool
    server: list[str] | None
    out: str


class Played(TypedDict):
    episodes: int
    rewards: float


def read_workload() -> Workload:
    given = json.loads(Path(sys.argv[1]).read_text())
    return Workload(**given | {"rows": [Row(**row) for row in given["rows"]], "tool": Tool(**given["tool"])})


def race(workload: Workload, play: Callable[[Sequence[Row]], Played]) -> None:
    """Only what lies between `go` and `done` is measured."""
    play(workload.rows[:2])
    print("warm", flush=True)
    sys.stdin.readline()
    print("go", flush=True)
    print("done", json.dumps(play(workload.rows)), flush=True)
    sys.stdin.read()
