"""The store in a SQLite file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

from tbwatch.common.database import UnusableDatabase, open_database, transaction
from tbwatch.errors import ConfigError, NewStore
from tbwatch.model import Batch
from tbwatch.stats.store.connection import Connection, Placement, Row, refusal
from tbwatch.stats.store.sqlite_schema import SCHEMA

_PUT = "INSERT OR REPLACE INTO tbwatch_points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
# Running a statement costs more than storing a row. Older SQLite takes 999 parameters.
_MANY = 128
_PUT_MANY = f"""
INSERT OR REPLACE INTO tbwatch_points
SELECT column1, ?, column2, column3, column4, ?, ?, column5, column6, column7
FROM (VALUES {", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * _MANY)})
"""


class Sqlite:
    writers = 1

    def __init__(self, path: str) -> None:
        self.target = path

    def connect(self, *, create: bool = True) -> Connection:
        if not create and not os.path.exists(self.target):
            raise ConfigError(f"{self.target} does not exist. Check the path.")
        try:
            return _Connection(self.target, create)
        except UnusableDatabase as error:
            remedy = "Move it away to have it filled anew" if create else "Check the path"
            raise refusal(self.target, error, remedy, "file") from None


class _Connection(Connection):
    version = SCHEMA.version
    for_update = ""  # A writer has the whole file.

    def __init__(self, path: str, create: bool) -> None:
        self._db, self.id = open_database(path, SCHEMA, durable=True, create=create)
        self._path, self._opened = path, os.stat(path)
        self._db.execute("PRAGMA temp_store = MEMORY")  # Else each _PUT_MANY writes its undo log to a file.

    @contextmanager
    def writing(self) -> Iterator[None]:
        with transaction(self._db):
            self.check_identity()
            yield
        self._check_file()

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._check_file()
        self._db.execute("BEGIN")
        with self._db:
            self.check_identity()
            yield

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        return self._db.execute(sql, parameters).fetchall()

    def numbers(self, sql: str, *parameters: object) -> Iterable[Row]:
        return self._db.execute(sql, parameters)

    def change(self, sql: str, *parameters: object) -> int:
        return self._db.execute(sql, parameters).rowcount

    def change_each(self, sql: str, parameters: Iterable[Sequence[object]]) -> None:
        self._db.executemany(sql, parameters)

    def put_points(self, batch: Batch, placement: Placement) -> None:
        series_ids, file_id, generation, labels_id = placement
        series = map(series_ids.__getitem__, batch.tag_index)
        key = (batch.byte_offset, batch.ordinal, batch.crc)
        rows = zip(series, *key, batch.step, batch.wall_time, batch.value, strict=True)
        for _ in range(len(batch) // _MANY):
            cells = chain.from_iterable(islice(rows, _MANY))
            self._db.execute(_PUT_MANY, (file_id, generation, labels_id, *cells))
        self._db.executemany(
            _PUT, ((row[0], file_id, *row[1:4], generation, labels_id, *row[4:]) for row in rows)
        )

    def close(self) -> None:
        self._db.close()

    def _check_file(self) -> None:
        # SQLite goes on with a file that has no name any more.
        if not (os.path.exists(self._path) and os.path.samestat(self._opened, os.stat(self._path))):
            raise NewStore(
                "the file was deleted or replaced. It will be opened again, and filled if it is new"
            )
