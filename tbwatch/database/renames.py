"""Drops the old name of a renamed run, once the store has seen for itself that no point is lost by that."""

from tbwatch.database import prune, rows
from tbwatch.database.connection import Connection
from tbwatch.model import Rename


def _keys(table: str) -> str:
    return f"""
SELECT (SELECT name FROM tbwatch_files WHERE run_id = ? AND number = file) AS name,
    step, byte_offset, ordinal, crc
FROM tbwatch_{table} WHERE series_id = ?"""


# Of one series. Those that are on the new curve are passed over first, so that few are held in memory.
_MISSING = f"""
SELECT * FROM ({_keys("curve")} UNION ALL {_keys("hidden")}) AS old WHERE (
    SELECT 1 FROM tbwatch_curve AS new WHERE series_id = ? AND new.step = old.step
    AND new.byte_offset = old.byte_offset AND new.ordinal = old.ordinal AND new.crc = old.crc
    AND (SELECT name FROM tbwatch_files WHERE run_id = ? AND number = new.file) = old.name
) IS NULL
EXCEPT {_keys("hidden")} LIMIT 1"""


def drop_renamed(db: Connection, rename: Rename) -> bool:
    """False if it is gone already, or stays. Nothing is noted: the old name is free for any run."""
    runs = {name: rows.locked_run(db, rename.source, name) for name in sorted({rename.old, rename.new})}
    old, new = runs[rename.old], runs[rename.new]
    if old and new and old != new and new.labels_id is not None and _holds_all(db, new.id, old.id):
        prune.drop(db, old.id)
        return True
    return False


def _holds_all(db: Connection, new: int, old: int) -> bool:
    query = "SELECT tag, id FROM tbwatch_series WHERE run_id = ?"
    held: dict[str, int] = dict(db.rows(query, new))
    wanted: dict[str, int] = dict(db.rows(query, old))
    if wanted.keys() - held.keys():
        return False
    for run_id in (new, old):
        prune.merge_inbox(db, run_id)
    return not any(
        db.rows(_MISSING, old, series_id, old, series_id, held[tag], new, new, held[tag])
        for tag, series_id in wanted.items()
    )
