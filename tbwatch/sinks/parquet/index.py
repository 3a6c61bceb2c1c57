"""Which Parquet files hold which stretches of an event file.

It is a copy of their footers, in the state directory, so that only those of new files are read.
A part is added once it is known to share no point with the others here.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from tbwatch.common.database import Schema, UnusableDatabase, open_database, transaction
from tbwatch.sinks.parquet.part import EventFile, PartStretch

# `event_file` is a hash. Two files with the same one only cause a needless look at their keys.
_SCHEMA = Schema(
    "parquet index",
    """
CREATE TABLE parts (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, size INTEGER NOT NULL);
CREATE TABLE stretches (
    event_file INTEGER, last_offset INTEGER, part INTEGER, first_offset INTEGER NOT NULL,
    PRIMARY KEY (event_file, last_offset, part)
) WITHOUT ROWID
""",
)


class Index:
    def __init__(self, path: str) -> None:
        try:
            self._db, _ = open_database(path, _SCHEMA, durable=False, verify=True)
        except UnusableDatabase:  # It is only a copy.
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.remove(path + suffix)
            self._db, _ = open_database(path, _SCHEMA, durable=False, verify=True)

    def close(self) -> None:
        self._db.close()

    def keep_only(self, sizes: Mapping[str, int]) -> set[str]:
        """Forget all parts but these, and return those of them that are not known."""
        known = set(self._db.execute("SELECT name, size FROM parts"))
        if gone := known - sizes.items():
            with transaction(self._db):
                self._db.executemany("DELETE FROM parts WHERE name = ? AND size = ?", gone)
                self._db.execute("DELETE FROM stretches WHERE part NOT IN (SELECT id FROM parts)")
        return {name for name, _ in sizes.items() - known}

    def add(self, name: str, size: int, stretches: Iterable[PartStretch]) -> None:
        with transaction(self._db):
            insert = "INSERT OR REPLACE INTO parts (name, size) VALUES (?, ?)"
            part = self._db.execute(insert, (name, size)).lastrowid
            rows = ((_hash(each.file), each.last_offset, part, each.first_offset) for each in stretches)
            self._db.executemany("INSERT INTO stretches VALUES (?, ?, ?, ?)", rows)

    def parts_with(self, file: EventFile, first_offset: int, last_offset: int) -> list[str]:
        """The name of each part that may hold points from this range of the file."""
        query = (
            "SELECT name FROM stretches JOIN parts ON id = part "
            "WHERE event_file = ? AND last_offset >= ? AND first_offset <= ?"
        )
        return [name for (name,) in self._db.execute(query, (_hash(file), first_offset, last_offset))]


def _hash(file: EventFile) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(file).encode(), digest_size=8).digest(), signed=True)
