"""The least that storing can cost, with nothing to read or decode. Each is timed in a process of its own."""

import gc
import marshal
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from bench.measure import Cost, measure, require
from bench.stored import require_stored

_TABLES = (
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'tbwatch_*' AND name != 'tbwatch_meta'"
)
_AS_IN_THE_FILES = "ORDER BY (SELECT run_id FROM tbwatch_series WHERE id = series_id), byte_offset, ordinal"
_SCHEMA = "SELECT sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*' ORDER BY rowid"
_AS_THE_SINK = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST
"""
_BLOCK = 1 << 20


def executemany(model: Path, expected: int) -> Cost:
    """Puts the rows of the database `model` into a new one."""
    return _in_child("executemany", model, str(expected))


def write_and_sync(model: Path) -> Cost:
    """Writes a file of the size of `model`."""
    return _in_child("write", model)


def _in_child(floor: str, model: Path, *arguments: str) -> Cost:
    cost, output = measure([sys.executable, "-m", "bench.floors", floor, str(model), *arguments])
    cpu, wall = map(float, output.split())
    return cost._replace(cpu=cpu, wall=wall)


def _executemany(model: Path, target: Path, expected: str) -> None:
    gc.disable()  # Else the rows that lie ready would slow it down.
    tables = _rows_by_table(model)
    db = sqlite3.connect(target, isolation_level=None)
    db.executescript(_AS_THE_SINK)
    with closing(sqlite3.connect(model)) as stored:
        for (statement,) in stored.execute(_SCHEMA):
            db.execute(statement)

    def insert() -> None:
        db.execute("BEGIN IMMEDIATE")
        for table, rows in tables.items():
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        db.execute("COMMIT")
        db.close()  # Moves the log into the file, as tbwatch must too.

    _time(insert)
    require_stored("sqlite", target, int(expected))


def _rows_by_table(model: Path) -> dict[str, list[tuple[object, ...]]]:
    """They are kept for the next rounds, since sorting them takes as long as storing them."""
    kept = model.with_suffix(".rows")
    if kept.exists():
        tables: dict[str, list[tuple[object, ...]]] = marshal.loads(kept.read_bytes())
        return tables
    tables = {}
    with closing(sqlite3.connect(model)) as db:
        for (table,) in db.execute(_TABLES).fetchall():
            order_by = _AS_IN_THE_FILES if table == "tbwatch_curve" else ""
            if rows := db.execute(f"SELECT * FROM {table} {order_by}").fetchall():
                tables[table] = rows
    kept.write_bytes(marshal.dumps(tables, 2))  # Later versions look for shared objects, slowly.
    return tables


def _write(model: Path, target: Path) -> None:
    size = model.stat().st_size
    with open(model, "rb") as file:
        block = memoryview(file.read(_BLOCK))

    def write() -> None:
        with open(target, "wb", buffering=0) as file:
            for offset in range(0, size, _BLOCK):
                file.write(block[: size - offset])
            os.fsync(file.fileno())

    _time(write)
    require(target.stat().st_size == size, "The file is not whole")


def _time(work: Callable[[], None]) -> None:
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    print(time.process_time() - cpu, time.perf_counter() - wall)


if __name__ == "__main__":
    floors: dict[str, Callable[..., None]] = {"executemany": _executemany, "write": _write}
    with tempfile.TemporaryDirectory(dir=Path(sys.argv[2]).parent) as scratch:
        floors[sys.argv[1]](Path(sys.argv[2]), Path(scratch, "out"), *sys.argv[3:])
