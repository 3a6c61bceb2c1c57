"""Reads what the sinks wrote, as a user's program would."""

import csv
import gzip
import json
import math
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import ROOT, postgresql

DATA = ROOT / "tests" / "data"
DOCS = ROOT / "docs"
SHARED = ROOT.parent / "shared" / "eventfiles"
INTEGERS = ("step", "byte_offset", "ordinal", "crc")

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the public event files")


def query(path, sql, *parameters):
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, parameters)]


def copy_sqlite(source, target):
    """What `.backup` and `.restore` do."""
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target, timeout=60)) as other:
        one.backup(other)


def sqlite_rows(path, relation="scalars"):
    return [_typed(row) for row in query(path, f"SELECT * FROM {relation}")]


def sql_rows(database, relation="scalars"):
    """From a SQLite path or a PostgreSQL URL, with PostgreSQL's escapes undone as the docs say."""
    if not database.startswith("postgresql://"):
        return sqlite_rows(database, relation)

    def restored(cell):
        if isinstance(cell, dict):
            return {key: restored(label) for key, label in cell.items()}
        return re.sub("␛(.)|␀", lambda found: found[1] or "\0", cell) if isinstance(cell, str) else cell

    return [restored(row) for row in postgresql.query(database, f"SELECT * FROM {relation}")]


def sink_of(database):
    return f"--sink={database}" if database.startswith("postgresql://") else f"--sink=sqlite:{database}"


def jsonl_rows(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    lines = Path(path).read_bytes().split(b"\n")[:-1] if Path(path).exists() else []
    return [_typed(json.loads(line, parse_constant=refuse)) for line in lines]


def csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, strict=True))
    for row in rows:
        row.update({name: row[name].removeprefix("'") for name in ("source", "run", "tag", "file")})
        row.update({name: int(row[name]) for name in INTEGERS})
    return [_typed(row) for row in rows]


def expected_rows(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def points(rows):
    """Rows in a form that compares exactly, NaN and -0.0 included."""
    return Counter(
        (
            r["run"],
            r["file"],
            r["byte_offset"],
            r["tag"],
            r["step"],
            repr(float(r["wall_time"])),
            repr(float(r["value"])),
        )
        for r in rows
    )


def _typed(row):
    for name in ("wall_time", "value"):
        row[name] = math.nan if row[name] is None else float(row[name])
    if isinstance(row["labels"], str):
        row["labels"] = json.loads(row["labels"])
    return row


def parquet_rows(directory, **options):
    """By pandas, from a path or a URL."""
    import pandas

    return [_typed(row) for row in pandas.read_parquet(directory, **options).to_dict("records")]
