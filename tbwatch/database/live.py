"""A short cut for the usual live write, in which each point follows the last of its series in the inbox.

It stores what `run_writer` would, for one query a batch. A run of which it is not sure is left to that.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tbwatch.database import inbox
from tbwatch.database.connection import Connection
from tbwatch.database.inbox import Chain
from tbwatch.database.points import signed_crcs
from tbwatch.database.schema import BYTE_OFFSET, ORDINAL, STEP
from tbwatch.database.series import Tip
from tbwatch.model import Batch, labels_json

# No row if the file was ever replaced or pruned, or the run has other labels.
_TIPS = """
SELECT tag, runs.id, runs.labels_id, file, stretch, series.id, step, byte_offset, ordinal, inbox.id, nth
FROM tbwatch_runs AS runs
CROSS JOIN tbwatch_labels AS labels ON labels.id = runs.labels_id
CROSS JOIN tbwatch_series AS series ON series.run_id = runs.id
CROSS JOIN tbwatch_waiting AS waiting ON waiting.series_id = series.id
CROSS JOIN tbwatch_inbox AS inbox ON inbox.id = waiting.newest
CROSS JOIN tbwatch_files AS files ON files.run_id = runs.id AND files.number = inbox.file
WHERE source = ?1 AND runs.name = ?2 AND files.name = ?3 AND (?4 IS NULL OR head = ?4) AND json = ?5
AND NOT EXISTS (SELECT 1 FROM tbwatch_files WHERE run_id = runs.id AND name = ?3 AND generation > 0)
AND NOT EXISTS (SELECT 1 FROM tbwatch_pruned WHERE source = ?1 AND run = ?2 AND file = ?3)
AND tag IN ({})
"""
_NOTE_WRITE = """
UPDATE tbwatch_runs SET last_write = max(coalesce(last_write, ?2), ?2), kept_step = NULL
WHERE id = ?1 AND (coalesce(last_write, -9e999) < ?2 OR kept_step IS NOT NULL)
"""


def divide(db: Connection, batches: Sequence[Batch]) -> tuple[list[Chain], Sequence[Batch]]:
    """The chains for the inbox, whose runs' last writes are noted here, and the batches of the other runs."""
    if not inbox.size(db):
        return [], batches
    by_run = defaultdict(list)
    for batch in batches:
        by_run[batch.source, batch.run].append(batch)
    chains: list[Chain] = []
    others, last_writes, now = [], [], time.time()
    for own in by_run.values():
        if found := _chains_of_run(db, own):
            run_id, its_chains = found
            chains += its_chains
            for batch in own:
                last_writes.append((run_id, min(batch.modified, now)))
        else:
            others += own
    db.change_each(_NOTE_WRITE, last_writes)
    return chains, others


def _chains_of_run(db: Connection, batches: Sequence[Batch]) -> tuple[int, Iterable[Chain]] | None:
    """With the run's id. All of its points or none, since one that goes back may cut the others."""
    chains: dict[int, Chain] = {}
    for batch in batches:
        origin = batch.source, batch.run, batch.file, batch.head, labels_json(batch.labels)
        tips = {row[0]: row for row in db.rows_among(_TIPS, batch.tags, *origin)}
        columns = (
            batch.step,
            batch.byte_offset,
            batch.ordinal,
            signed_crcs(batch),
            batch.wall_time,
            batch.value,
        )
        for index, step, offset, ordinal, crc, wall_time, value in zip(
            batch.tag_index, *columns, strict=True
        ):
            if not (row := tips.get(batch.tags[index])):
                return None
            run_id, labels_id, file, stretch, series_id = row[1:6]
            tip, points = chains.get(series_id) or chains.setdefault(series_id, (Tip(*row[6:]), []))
            last = points[-1] if points else tip
            assert last
            if step <= last[STEP] or (offset, ordinal) <= (last[BYTE_OFFSET], last[ORDINAL]):
                return None
            points.append((step, offset, ordinal, crc, labels_id, wall_time, value, file, stretch, series_id))
            if not inbox.has_room(tip, len(points)):
                return None
    return run_id, chains.values()
