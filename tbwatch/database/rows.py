"""The rows of labels and runs, which are made when they are first needed.

Every writer takes its locks in one order, labels and then runs, so none waits for another in a circle.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tbwatch.database.connection import Connection, Row
from tbwatch.model import RunKey

USE_LABELS = "INSERT INTO tbwatch_run_labels VALUES (?, ?) ON CONFLICT DO NOTHING"
_LABELS = "SELECT id FROM tbwatch_labels WHERE json = ?"
_NEW_LABELS = "INSERT INTO tbwatch_labels (json) VALUES (?) ON CONFLICT DO NOTHING"
_NEW_RUN = "INSERT INTO tbwatch_runs (source, name) VALUES (?, ?) ON CONFLICT DO NOTHING"
_HOLDS_NOTHING = " AND ".join(
    f"NOT EXISTS (SELECT 1 FROM tbwatch_{table} WHERE run_id = id)"
    for table in ("verdicts", "hparams", "folders")
)


class RunRow(NamedTuple):
    id: int
    labels_id: int | None  # None until anything of it is stored, and while it is pruned.
    last_write: float | None


def labels_ids(db: Connection, spelt: Iterable[str]) -> dict[str, int]:
    return {labels: _row_of(db, _LABELS, _NEW_LABELS, labels)[0] for labels in sorted(set(spelt))}


def used_labels(db: Connection, run_id: int) -> dict[int, str]:
    """All that the run has had, as JSON, by their ids."""
    query = "SELECT id, json FROM tbwatch_run_labels JOIN tbwatch_labels ON id = labels_id WHERE run_id = ?"
    return dict(db.rows(query, run_id))


def locked_runs(db: Connection, names: Iterable[RunKey]) -> dict[RunKey, RunRow]:
    return {key: RunRow(*_row_of(db, _lock_run(db), _NEW_RUN, *key)) for key in sorted(set(names))}


def locked_run(db: Connection, source: str, name: str) -> RunRow | None:
    """It is not made."""
    return next((RunRow(*row) for row in db.rows(_lock_run(db), source, name)), None)


def drop_if_unused(db: Connection, run: RunRow) -> None:
    db.change(f"DELETE FROM tbwatch_runs WHERE id = ? AND labels_id IS NULL AND {_HOLDS_NOTHING}", run.id)


def _row_of(db: Connection, select: str, insert: str, *key: str) -> Row:
    """The row with this key, which is made if need be."""
    while not (rows := db.rows(select, *key)):  # Others may make or prune it meanwhile.
        db.change(insert, *key)
    return rows[0]


def _lock_run(db: Connection) -> str:
    return (
        f"SELECT id, labels_id, last_write FROM tbwatch_runs AS runs WHERE {db.dialect.is_run}{db.for_update}"
    )
