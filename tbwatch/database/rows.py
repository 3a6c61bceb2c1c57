"""The rows of labels and runs, which are made when they are first needed.

Every writer takes its locks in one order, labels and then runs, so none waits for another in a circle.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from tbwatch.database.connection import Connection, Row
from tbwatch.model import RunKey

USE_LABELS = "INSERT INTO tbwatch_run_labels VALUES (?, ?) ON CONFLICT DO NOTHING"
_RUN = "id, labels_id, last_write"
_HOLDS_NOTHING = " AND ".join(
    f"NOT EXISTS (SELECT 1 FROM tbwatch_{table} WHERE run_id = id)"
    for table in ("verdicts", "hparams", "folders")
)


class RunRow(NamedTuple):
    id: int
    labels_id: int | None  # None until anything of it is stored, and while it is pruned.
    last_write: float | None


def labels_ids(db: Connection, spelt: Iterable[str]) -> dict[str, int]:
    return {labels: _row_of(db, "labels", "id", json=labels)[0] for labels in sorted(set(spelt))}


def locked_runs(db: Connection, names: Iterable[RunKey]) -> dict[RunKey, RunRow]:
    return {
        (source, name): RunRow(*_row_of(db, "runs", _RUN, db.for_update, source=source, name=name))
        for source, name in sorted(set(names))
    }


def locked_run(db: Connection, source: str, name: str) -> RunRow | None:
    """It is not made."""
    select, _ = _select_and_insert("runs", _RUN, db.for_update, "source", "name")
    return next((RunRow(*row) for row in db.rows(select, source, name)), None)


def drop_if_unused(db: Connection, run: RunRow) -> None:
    db.change(f"DELETE FROM tbwatch_runs WHERE id = ? AND labels_id IS NULL AND {_HOLDS_NOTHING}", run.id)


def _row_of(db: Connection, table: str, columns: str, lock: str = "", **key: object) -> Row:
    """The row with this key, which is made if need be."""
    select, insert = _select_and_insert(table, columns, lock, *key)
    while not (rows := db.rows(select, *key.values())):  # Others may make or prune it meanwhile.
        db.change(insert, *key.values())
    return rows[0]


@cache
def _select_and_insert(table: str, columns: str, lock: str, *key: str) -> tuple[str, str]:
    return (
        f"SELECT {columns} FROM tbwatch_{table} WHERE {' AND '.join(f'{name} = ?' for name in key)}{lock}",
        f"INSERT INTO tbwatch_{table} ({', '.join(key)}) VALUES ({', '.join('?' * len(key))}) "
        "ON CONFLICT DO NOTHING",
    )
