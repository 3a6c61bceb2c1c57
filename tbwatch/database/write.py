"""Stores batches, each point once, in one transaction."""

import time
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tbwatch.database import inbox, live, prune, receipts
from tbwatch.database.append import SeriesPiece
from tbwatch.database.connection import Connection, Row
from tbwatch.database.run_writer import RunWriter
from tbwatch.model import Batch, Receipt, labels_json

USE_LABELS = "INSERT INTO tbwatch_run_labels VALUES (?, ?) ON CONFLICT DO NOTHING"


class Written(NamedTuple):
    writes: int | None  # The watcher's new count.
    pruned: int  # Points that were left out, as their runs are pruned.


class _RunRow(NamedTuple):
    id: int
    labels_id: int | None  # None until it has a point.
    last_write: float | None


def write(db: Connection, batches: Sequence[Batch], receipt: Receipt | None = None) -> Written:
    """All of them, or none. Raises StoreWentBack if the store lacks writes that the receipt counts."""
    batches = [batch for batch in batches if len(batch)]
    with db.writing():
        if receipt:
            receipts.check(db, receipt)
        chains, others = live.divide(db, batches)
        pieces, pruned = _write_runs(db, others, receipt)
        inbox.put(db, [*chains, *map(inbox.chain_of, pieces)])
        writes = receipts.count(db, receipt, has_points=bool(batches)) if receipt else None
    return Written(writes, pruned)


def _write_runs(
    db: Connection, batches: Sequence[Batch], receipt: Receipt | None
) -> tuple[list[SeriesPiece], int]:
    """Returns what is left for the inbox, and how many points were pruned."""
    # Every writer takes its locks in this one order, so none waits for another in a circle.
    labels_ids = {
        labels: _row_of(db, "labels", "id", json=labels)[0]
        for labels in sorted({labels_json(batch.labels) for batch in batches})
    }
    runs = {
        (source, name): _RunRow(
            *_row_of(db, "runs", "id, labels_id, last_write", db.for_update, source=source, name=name)
        )
        for source, name in sorted({(batch.source, batch.run) for batch in batches})
    }
    kept = prune.without_pruned(db, batches, receipt)
    by_run: dict[_RunRow, list[tuple[Batch, int]]] = {run: [] for run in runs.values()}
    for batch in kept:
        by_run[runs[batch.source, batch.run]].append((batch, labels_ids[labels_json(batch.labels)]))
    pieces: list[SeriesPiece] = []
    for run, labelled in by_run.items():
        _write_run(db, run, labelled, pieces, relabels=bool(receipt and receipt.was_reset))
    return pieces, sum(map(len, batches)) - sum(map(len, kept))


def _write_run(
    db: Connection,
    run: _RunRow,
    labelled: Sequence[tuple[Batch, int]],
    pieces: list[SeriesPiece],
    *,
    relabels: bool,
) -> None:
    """A repeat keeps the labels that it has, unless the write `relabels`: it may come from anyone."""
    if not labelled:
        db.change("DELETE FROM tbwatch_runs WHERE id = ? AND labels_id IS NULL", run.id)
        return
    writer = RunWriter(db, run.id, pieces, relabels=relabels)
    new = [(batch, labels_id) for batch, labels_id in labelled if writer.add(batch, labels_id)]
    writer.flush()
    if not (used := [labels_id for _, labels_id in (labelled if relabels else new)]):
        return
    if other_labels := {(run.id, each) for each in used if each != run.labels_id}:
        db.change_each(USE_LABELS, other_labels)
    # One clock that is ahead must not keep a run live for good.
    times = [min(batch.modified, time.time()) for batch, _ in new]
    last_write = max(times if run.last_write is None else [run.last_write, *times], default=None)
    if (changed := _RunRow(run.id, used[-1], last_write)) != run:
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
