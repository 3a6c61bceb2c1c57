"""Keeps the step of each run that is at rest in its row, so that a list of runs need not look at all tags.

A vote among its tags would make each live write dearer. So that only clears the step, and readers vote.
"""

from collections.abc import Sequence

from tbwatch.database import catalog
from tbwatch.database.connection import Connection
from tbwatch.database.sources import Sources


def keep(db: Connection, run_ids: Sequence[int]) -> None:
    """It needs their locks."""
    found = ((summary.last_step, run_id) for run_id, summary in catalog.summaries(db, run_ids).items())
    db.change_each("UPDATE tbwatch_runs SET kept_step = ? WHERE id = ?", found)


def by_run_id(db: Connection, source: Sources) -> dict[int, int | None]:
    """None for a run with no points."""
    where, names = catalog.matching({"source": source})
    query = f"SELECT id, kept_step FROM tbwatch_runs WHERE {where}"
    steps: dict[int, int | None] = dict(db.rows(query, *names))
    live = catalog.summaries(db, [run_id for run_id, step in steps.items() if step is None])
    return steps | {run_id: summary.last_step for run_id, summary in live.items()}
