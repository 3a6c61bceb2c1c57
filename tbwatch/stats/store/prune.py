"""Deletes runs, each in a transaction of its own, so that writers wait only briefly."""

from tbwatch.stats.store.catalog import Run
from tbwatch.stats.store.connection import Connection

_POINTS = "FROM tbwatch_points WHERE series_id IN (SELECT id FROM tbwatch_series WHERE run_id = ?)"


def count_points(db: Connection, run: Run) -> int:
    with db.reading():
        return int(db.rows(f"SELECT count(*) {_POINTS}", run.id)[0][0])


def delete_run(db: Connection, run: Run, *, only_if_unchanged: bool) -> int | None:
    """How many points went with it. None if it is gone already, or was spared for a new write."""
    with db.writing():
        query = f"SELECT id, last_write FROM tbwatch_runs WHERE source = ? AND name = ?{db.for_update}"
        for run_id, last_write in db.rows(query, run.source, run.run):
            if last_write == run.last_write or not only_if_unchanged:
                points = db.change(f"DELETE {_POINTS}", run_id)
                db.change("DELETE FROM tbwatch_series WHERE run_id = ?", run_id)
                db.change("DELETE FROM tbwatch_files WHERE run_id = ?", run_id)
                db.change("DELETE FROM tbwatch_runs WHERE id = ?", run_id)
                return points
    return None
