"""Stores batches, each point once, in one transaction."""

import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tbwatch.database import inbox, prune, receipts
from tbwatch.database.append import Piece
from tbwatch.database.connection import Connection, Row
from tbwatch.database.run_writer import RunWriter
from tbwatch.model import Batch, Receipt, labels_json

USE_LABELS = "INSERT INTO tbwatch_run_labels VALUES (?, ?) ON CONFLICT DO NOTHING"


class Written(NamedTuple):
    writes: int | None  # The watcher's new count.
    pruned: int  # Points that were left out, as their runs are pruned.


class _Run(NamedTuple):
    id: int
    labels_id: int | None  # None until it has a point.
    last_write: float | None


def write(db: Connection, batches: Sequence[Batch], receipt: Receipt | None = None) -> Written:
    """All of them, or none. Raises StoreWentBack if the store lacks writes that the receipt counts."""
    batches = [batch for batch in batches if len(batch)]
    with db.writing():
        if receipt:
            receipts.check(db, receipt)
        # Every writer takes its locks in this one order, so none waits for another in a circle.
        labels_ids = {
            labels: _row_of(db, "labels", "id", json=labels)[0]
            for labels in sorted({labels_json(batch.labels) for batch in batches})
        }
        runs = {
            (source, name): _Run(
                *_row_of(db, "runs", "id, labels_id, last_write", db.for_update, source=source, name=name)
            )
            for source, name in sorted({(batch.source, batch.run) for batch in batches})
        }
        kept = prune.without_pruned(db, batches, receipt)
        by_run: dict[_Run, list[tuple[Batch, int]]] = {run: [] for run in runs.values()}
        for batch in kept:
            by_run[runs[batch.source, batch.run]].append((batch, labels_ids[labels_json(batch.labels)]))
        live: list[Piece] = []
        for run, labelled in by_run.items():
            _write_run(db, run, labelled, live)
        inbox.put(db, live)
        writes = receipts.count(db, receipt, has_points=bool(batches)) if receipt else None
    return Written(writes, sum(map(len, batches)) - sum(map(len, kept)))


def _write_run(db: Connection, run: _Run, labelled: Sequence[tuple[Batch, int]], live: list[Piece]) -> None:
    if not labelled:
        db.change("DELETE FROM tbwatch_runs WHERE id = ? AND labels_id IS NULL", run.id)
        return
    writer = RunWriter(db, run.id, live)
    times = [batch.modified for batch, labels_id in labelled if writer.add(batch, labels_id)]
    writer.flush()
    if other_labels := {(run.id, each) for _, each in labelled if each != run.labels_id}:
        db.change_each(USE_LABELS, other_labels)
    # One clock that is ahead must not keep a run live for good.
    times = [min(moment, time.time()) for moment in times]
    last_write = max(times if run.last_write is None else [run.last_write, *times], default=None)
    if (changed := _Run(run.id, labelled[-1][1], last_write)) != run:
        db.change("UPDATE tbwatch_runs SET labels_id = ?, last_write = ? WHERE id = ?", *changed[1:], run.id)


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
