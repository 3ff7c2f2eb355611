"""Runs SQLite queries, one at a time, each on a new connection that can change no file.

Its argument is the bytes of address space that it may use. It answers each line of JSON with one: `error`, `timeout`,
`fault` (the database cannot be read), or `columns` and `complete` with either `rows` or, as asked, their `table`.
"""

from __future__ import annotations

import json
import math
import os
import resource
import signal
import sqlite3
import sys
import time
import urllib.parse
from typing import Any

from tiltyard.tools.limits import lower
from tiltyard.tools.queries.tables import LONG_TABLE, table

#: These take an argument and set nothing. Of the others, some would outlast the connection.
ASKING_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"),
    *("foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"),
}
#: These set something for the connection only.
PASSING_PRAGMAS = {"foreign_keys", "case_sensitive_like"}


def authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        allowed = second is None or str(first).lower() in ASKING_PRAGMAS | PASSING_PRAGMAS
    elif action == sqlite3.SQLITE_FUNCTION:
        allowed = second != "fts3_tokenizer"
    else:
        # VACUUM INTO attaches its target.
        allowed = action != sqlite3.SQLITE_ATTACH
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def build(path: str) -> sqlite3.Connection:
    """A database in memory, from a file of statements."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    with open(path, encoding="utf-8-sig") as script:
        connection.executescript(script.read())
    connection.commit()
    connection.execute("PRAGMA query_only=ON")
    return connection


def connect(path: str) -> sqlite3.Connection:
    uri = f"file://{urllib.parse.quote(os.fsencode(path))}?mode=ro&immutable=1"
    connection = build(path) if path.endswith(".sql") else sqlite3.connect(uri, uri=True, isolation_level=None)
    connection.text_factory = lambda text: text.decode(errors="ignore")
    connection.execute("PRAGMA temp_store=MEMORY")
    connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    connection.execute("BEGIN")
    connection.set_authorizer(authorize)
    return connection


def encode(value: object) -> object:
    """Sets apart what JSON would spoil."""
    if isinstance(value, bytes):
        return {"blob": value.hex()}
    if isinstance(value, float) and math.isinf(value):
        return {"infinite": math.copysign(1, value)}
    return {"integer": str(value)} if isinstance(value, int) and abs(value) >= 2**53 else value


def read(cursor: sqlite3.Cursor, request: dict[str, Any]) -> dict[str, Any]:
    names = [column[0] for column in cursor.description or ()]
    shapes, rows = set(), []
    count = size = 0
    complete = True
    for row in cursor:
        if "table" not in request:
            row = [encode(value) for value in row]
            size += len(json.dumps(row)) + 2
        if count == request["rows"] or size > request["characters"]:
            complete = False
            break
        count += 1
        shapes.add(tuple(map(type, row)))
        if "table" not in request or count <= LONG_TABLE // 2:
            rows.append(row)
    reply = {"columns": names, "complete": complete}
    if "table" not in request:
        return {**reply, "rows": rows}
    kinds = [set(column) for column in zip(*shapes)]  # noqa: B905
    return {**reply, "table": table(rows, kinds, names, str(count) if complete else f"over {count}", request)}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        connection = connect(request["database"])
    except (sqlite3.Error, OSError, ValueError, MemoryError) as error:
        return {"fault": str(error) or "out of memory"}
    deadline = time.monotonic() + request["seconds"]
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
    try:
        return read(connection.execute(request["sql"]), request)
    except MemoryError:
        return {"error": "out of memory"}
    except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
        return {"timeout": True} if time.monotonic() > deadline else {"error": str(error)[:10_000]}
    finally:
        connection.close()


def main() -> None:
    lower(resource.RLIMIT_AS, int(sys.argv[1]))
    lower(resource.RLIMIT_FSIZE, 0)
    lower(resource.RLIMIT_CORE, 0)
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        # One step of a query can take for ever. Its caller then ends this process, unless it is gone itself.
        signal.alarm(math.ceil(request["seconds"]) + 30)
        print(json.dumps(answer(request)), flush=True)
        signal.alarm(0)
