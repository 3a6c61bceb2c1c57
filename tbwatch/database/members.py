"""The series of some runs, and their whole curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tbwatch.analysis.band import Curve
from tbwatch.database import inbox
from tbwatch.database.connection import Connection
from tbwatch.database.run_views import LATEST
from tbwatch.database.schema import STEP, VALUE

_POINT = np.dtype([("step", "q"), ("value", "d")])


class Member(NamedTuple):
    run_id: int
    tag: str
    id: int
    revision: int
    wall_time: float | None  # Of its latest point.


def series(db: Connection, run_ids: Sequence[int], tag: str | None = None) -> list[Member]:
    where, tags = ("", []) if tag is None else ("tag = ? AND", [tag])
    query = f"SELECT run_id, tag, id, revision, wall_time FROM {LATEST} WHERE {where} run_id IN ({{}})"
    return list(map(Member._make, db.rows_among(query, run_ids, *tags)))


def points_in(db: Connection, members: Sequence[Member]) -> int:
    """About how many their curves have, without reading them."""
    query = """
        SELECT (SELECT coalesce(sum(points), 0) FROM tbwatch_stretches WHERE series_id = series.id) - hidden
        FROM tbwatch_series AS series WHERE id IN ({})
    """
    return sum(int(count) for (count,) in db.rows_among(query, [each.id for each in members]))


def curve(db: Connection, member: Member) -> Curve:
    query = "SELECT step, value FROM tbwatch_curve WHERE series_id = ? ORDER BY step"
    merged = np.fromiter(db.numbers(query, member.id), _POINT)  # NULL becomes NaN.
    live = np.fromiter(((point[STEP], point[VALUE]) for point in inbox.points_of(db, member.id)), _POINT)
    return Curve(*(np.concatenate([merged[name], live[name]]) for name in ("step", "value")))
