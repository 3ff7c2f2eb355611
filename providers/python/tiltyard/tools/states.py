"""Judges the state of an SQLite file in the current folder.

It reads a line of JSON. If its `phase` is `first`, it tries every check on the untouched file and prints the file's
bytes, if they will be needed. If it is `last`, those bytes follow the line, and it prints `passed`. Whatever else it
finds goes to standard error, with exit code 3.
"""

from __future__ import annotations

import collections
import contextlib
import inspect
import itertools
import json
import os
import re
import shutil
import sqlite3
import stat
import sys
import tempfile
import urllib.parse
from collections.abc import Iterable
from typing import Any

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
TABLES = r"SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"


class Wrong(Exception):
    pass


def connect(path: str, mode: str) -> sqlite3.Connection:
    uri = f"file://{urllib.parse.quote(os.fsencode(os.path.abspath(path)))}?mode={mode}"
    connection = sqlite3.connect(uri, uri=True)
    connection.text_factory = lambda text: text.decode(errors="surrogateescape")
    return connection


def take_copy(file: str, copy: str, most: int) -> None:
    """What has been committed, in one read-only file. SQLite reads the write-ahead log, and undoes a journal."""
    if not os.path.lexists(file):
        raise Wrong(f"there is no {file}")
    for path in filter(os.path.lexists, [file, f"{file}-wal", f"{file}-shm", f"{file}-journal"]):
        if os.path.realpath(path) != os.path.abspath(path) or not stat.S_ISREG(os.lstat(path).st_mode):
            raise Wrong(f"{path} is not a plain file")
    with contextlib.closing(connect(file, "rw")) as source, contextlib.closing(connect(copy, "rwc")) as target:
        if source.execute("PRAGMA page_count").fetchone()[0] * source.execute("PRAGMA page_size").fetchone()[0] > most:
            raise Wrong(f"{file} is larger than `size`, {most} bytes")
        source.backup(target)
        target.execute("PRAGMA journal_mode=DELETE")
        # The copy has the same pages, and an index that disagrees with its table could answer for it.
        [verdict] = target.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise Wrong(f"{file} is damaged: {verdict}")
    os.chmod(copy, 0o444)


def rounded(row: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(float(f"{cell:.12g}") if isinstance(cell, float) and not cell.is_integer() else cell for cell in row)


def query_differs(database: sqlite3.Connection, request: dict[str, Any]) -> str | None:
    cursor = database.execute(request["query"], request["parameters"])
    expected = request["equals"]
    if cursor.description is None:
        raise Wrong("the query selects nothing")
    rows = [rounded(row) for row in cursor.fetchmany(len(expected) + 1)]
    # YAML's 1.50, a CSV's cell and a 20-digit id all come as text.
    textual = {at for row in rows for at, cell in enumerate(row) if isinstance(cell, str)}
    wanted = [
        rounded(
            json.loads(cell) if at not in textual and isinstance(cell, str) and NUMBER.fullmatch(cell) else cell
            for at, cell in enumerate(row)
        )
        for row in expected
    ]
    arranged = list if request["ordered"] else collections.Counter
    if arranged(rows) == arranged(wanted):
        return None
    return f"expected {expected!r:.400}, got {[list(row) for row in rows[:20]]!r:.400}"


def tables_of(database: sqlite3.Connection) -> dict[str, str]:
    return {name.lower(): sql for name, sql in database.execute(TABLES)}


def rows_of(database: sqlite3.Connection, table: str, spared: str, parameters: dict[str, Any]) -> sqlite3.Cursor:
    select = 'SELECT * FROM "{}"'.format(table.replace('"', '""'))
    width = len(database.execute(f"{select} LIMIT 0").description)
    order = ", ".join(f"{at + 1} COLLATE BINARY" for at in range(width))
    return database.execute(f"{select} WHERE NOT coalesce(({spared}\n), 0) ORDER BY {order}", parameters)


def check_unchanged(first: sqlite3.Connection, last: sqlite3.Connection, request: dict[str, Any]) -> None:
    before, after = tables_of(first), tables_of(last)
    spared = {name.lower(): condition for name, condition in request["except"].items()}
    named = [] if request["unchanged"] == "all" else [name.lower() for name in request["unchanged"]]
    unknown = {*named, *spared} - {*before}
    if unknown:
        raise Wrong(f"there is no table {min(unknown)}")
    for table in sorted({*named, *spared} if named else {*before, *after}):
        if before.get(table) != after.get(table):
            raise Wrong(f"the table {table} was made, dropped or altered")
        both = (rows_of(each, table, spared.get(table, "0"), request["parameters"]) for each in (first, last))
        for old, new in itertools.zip_longest(*both):
            if old != new:
                raise Wrong(f"the table {table} has changed: {old!r:.300} is now {new!r:.300}")


def verifies(code: str, first: str, last: str, answer: str) -> bool:
    """Calls a function of AgentWorldModel's kind."""
    found = re.search(r"^[ \t]*def (verify_\w*)", code, re.MULTILINE)
    if not found:
        raise Wrong("the verifier defines no function whose name starts with verify_")
    given = {"initial_db_path": first, "final_db_path": last, "final_answer": answer}
    scope: dict[str, Any] = {"sqlite3": sqlite3, "json": json, "os": os, "re": re}
    try:
        exec(compile(code, "<verifier>", "exec"), scope)
        verify = scope[found[1]]
        declared = inspect.signature(verify).parameters
        named = {name: value for name, value in given.items() if name in declared}
        result = verify(**named) if named else verify(*list(given.values())[: len(declared)])
    except BaseException as error:
        raise Wrong(f"the verifier raised {type(error).__name__}: {error}") from None
    if not isinstance(result, dict) or "result" not in result:
        raise Wrong(f"the verifier returned {result!r:.200}, which has no result")
    return bool(result["result"] == "complete")


def rehearse(request: dict[str, Any], first: str) -> bytes:
    """A check that cannot work is found here, where the agent cannot be the cause."""
    compares = "unchanged" in request or "verifier" in request
    exists = compares or os.path.lexists(request["file"])
    if exists:
        take_copy(request["file"], first, request["size"])
    database = connect(first, "ro") if exists else sqlite3.connect(":memory:")
    if "query" in request:
        try:
            query_differs(database, request)
        except sqlite3.OperationalError as error:
            # Making them may be the task.
            if not str(error).startswith(("no such table", "no such column")):
                raise
    if "unchanged" in request:
        check_unchanged(database, database, request)
    if "verifier" in request and verifies(request["verifier"], first, first, ""):
        raise Wrong("the verifier passes when nothing has been done")
    if not compares:
        return b""
    with open(first, "rb") as copy:
        return copy.read()


def judge(request: dict[str, Any], first: str, last: str) -> bytes:
    with open(first, "wb") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
    os.chmod(first, 0o444)
    take_copy(request["file"], last, request["size"])
    difference = "query" in request and query_differs(connect(last, "ro"), request)
    if difference:
        raise Wrong(difference)
    if "unchanged" in request:
        check_unchanged(connect(first, "ro"), connect(last, "ro"), request)
    if "verifier" in request and not verifies(request["verifier"], first, last, request["answer"]):
        raise Wrong("the verifier does not find the task complete")
    return b"passed"


def main() -> int:
    request = json.loads(sys.stdin.buffer.readline())
    # A verifier may print the answer, which is then no part of the verdict.
    with os.fdopen(os.dup(1), "wb") as out, os.fdopen(os.dup(2), "wb") as findings:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            with tempfile.TemporaryDirectory() as folder:
                first, last = os.path.join(folder, "initial.db"), os.path.join(folder, "final.db")
                result = rehearse(request, first) if request["phase"] == "first" else judge(request, first, last)
        except Exception as error:
            why = str(error) if isinstance(error, Wrong) else f"{type(error).__name__}: {error}"
            findings.write(why[:1000].encode(errors="replace"))
            return 3
        out.write(result)
    return 0
