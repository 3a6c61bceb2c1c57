"""Counts the rows that are in a sink's output, without any of tbwatch's code."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from bench.measure import require

# In a child, since pyarrow would add to the peak memory of every later one.
_COUNT_PARQUET = """
import glob, sys, pyarrow.parquet as parquet
print(sum(parquet.read_metadata(path).num_rows for path in glob.glob(sys.argv[1] + "/*.parquet")))
"""


def require_stored(kind: str, target: Path, expected: int) -> None:
    count = count_stored(kind, target)
    require(count == expected, f"{kind} holds {count} scalars, not {expected}")


def is_judged(database: Path) -> bool:
    with closing(sqlite3.connect(database)) as db:
        return not db.execute("SELECT 1 FROM runs WHERE state IS NULL").fetchone()


def count_stored(kind: str, target: Path) -> int:
    if kind == "sqlite":
        with closing(sqlite3.connect(target)) as db:
            return int(db.execute("SELECT count(*) FROM scalars").fetchone()[0])
    if kind == "parquet":
        return int(subprocess.check_output([sys.executable, "-c", _COUNT_PARQUET, target]))
    with open(target, "rb") as file:
        lines = sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 18), b""))
    return lines - 1 if kind == "csv" else lines
