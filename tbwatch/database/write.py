"""Stores batches, each point once, and what a watcher says of their runs, in one transaction."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from tbwatch.database import inbox, live, prune, receipts, reports, rows, steps
from tbwatch.database.append import SeriesPiece
from tbwatch.database.connection import Connection
from tbwatch.database.hparams import store_hparams
from tbwatch.database.renames import drop_renamed
from tbwatch.database.rows import USE_LABELS, RunRow
from tbwatch.database.run_writer import RunWriter
from tbwatch.model import Batch, Hparams, Receipt, Rename, labels_json
from tbwatch.verdict import Report

_LIVE = 60.0  # Seconds since a file's last write.
_NOTE_WRITE = "UPDATE tbwatch_runs SET labels_id = ?, last_write = ?, kept_step = NULL WHERE id = ?"


class Written(NamedTuple):
    writes: int | None  # The watcher's new count.
    pruned: int  # Points that were left out, as their runs are pruned.


def write(
    db: Connection,
    batches: Sequence[Batch],
    receipt: Receipt | None = None,
    report: Report | None = None,
    hparams: Sequence[Hparams] = (),
    renames: Sequence[Rename] = (),
) -> Written:
    """All of them, or none. Raises StoreWentBack if the store lacks writes that the receipt counts."""
    batches = [batch for batch in batches if len(batch)]
    with db.writing():
        if receipt:
            receipts.check(db, receipt)
        if hparams:
            store_hparams(db, hparams, receipt)
        if report:
            reports.store(db, report, receipt)
        chains, others = live.divide(db, batches)
        pieces, at_rest, pruned = _write_runs(db, others, receipt)
        inbox.put(db, [*chains, *map(inbox.chain_of, pieces)])
        steps.keep(db, at_rest)
        dropped = [rename for rename in renames if drop_renamed(db, rename)]
        has_content = bool(batches or hparams or dropped or (report and report.verdicts))
        writes = receipts.count(db, receipt, has_content=has_content) if receipt else None
    return Written(writes, pruned)


def _write_runs(
    db: Connection, batches: Sequence[Batch], receipt: Receipt | None
) -> tuple[list[SeriesPiece], list[int], int]:
    """What is left for the inbox, the runs that are at rest, and how many points were pruned."""
    labels_ids = rows.labels_ids(db, (labels_json(batch.labels) for batch in batches))
    runs = rows.locked_runs(db, ((batch.source, batch.run) for batch in batches))
    kept = prune.without_pruned(db, batches, receipt)
    by_run: dict[RunRow, list[tuple[Batch, int]]] = {run: [] for run in runs.values()}
    for batch in kept:
        by_run[runs[batch.source, batch.run]].append((batch, labels_ids[labels_json(batch.labels)]))
    pieces: list[SeriesPiece] = []
    at_rest, relabels = [], bool(receipt and receipt.was_reset)
    for run, labelled in by_run.items():
        if _write_run(db, run, labelled, pieces, relabels=relabels):
            at_rest.append(run.id)
    return pieces, at_rest, sum(map(len, batches)) - sum(map(len, kept))


def _write_run(
    db: Connection,
    run: RunRow,
    labelled: Sequence[tuple[Batch, int]],
    pieces: list[SeriesPiece],
    *,
    relabels: bool,
) -> bool:
    """True if it has changed, and is not seen to grow.

    A repeat keeps the labels that it has, unless the write `relabels`: it may come from anyone.
    """
    if not labelled:
        rows.drop_if_unused(db, run)
        return False
    writer = RunWriter(db, run.id, pieces, relabels=relabels)
    new = [(batch, labels_id) for batch, labels_id in labelled if writer.add(batch, labels_id)]
    writer.flush()
    if not (used := [labels_id for _, labels_id in (labelled if relabels else new)]):
        return False
    if other_labels := {(run.id, each) for each in used if each != run.labels_id}:
        db.change_each(USE_LABELS, other_labels)
    # One clock that is ahead must not keep a run live for good.
    times = [min(batch.modified, time.time()) for batch, _ in new]
    last_write = max(times if run.last_write is None else [run.last_write, *times], default=None)
    if (changed := RunRow(run.id, used[-1], last_write)) != run:
        db.change(_NOTE_WRITE, *changed[1:], run.id)
    return run.last_write is None or all(each <= max(run.last_write, time.time() - _LIVE) for each in times)
