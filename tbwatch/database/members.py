"""The series of some runs, and their whole curves."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tbwatch.analysis.band import Curve
from tbwatch.analysis.table.parts import PARTS, find_parts
from tbwatch.database import inbox
from tbwatch.database.connection import Connection
from tbwatch.database.run_views import LATEST
from tbwatch.database.schema import STEP, VALUE
from tbwatch.model import RunKey

_POINT = np.dtype([("step", "q"), ("value", "d")])


class Member(NamedTuple):
    run_id: int
    tag: str
    id: int
    revision: int
    wall_time: float | None  # Of its latest point.
    part: str | None = None  # That lends it to the run.


def series(db: Connection, run_ids: Sequence[int], tag: str | None = None) -> list[Member]:
    where, tags = ("", []) if tag is None else ("tag = ? AND", [tag])
    query = f"SELECT run_id, tag, id, revision, wall_time FROM {LATEST} WHERE {where} run_id IN ({{}})"
    return [Member(*row) for row in db.rows_among(query, run_ids, *tags)]


class Parts:
    """Gives runs the series of their parts, under the tags that the table has for them."""

    def __init__(self, ids: Mapping[RunKey, int], hparams: Mapping[int, object]) -> None:
        configured = {key for key, run_id in ids.items() if hparams.get(run_id)}
        self._ids = ids
        self._by_run_id = {ids[key]: parts for key, parts in find_parts(ids, configured).items()}

    def names(self, run_id: int) -> list[str]:
        return [run for _, run in self._by_run_id.get(run_id, {}).values()]

    def lent(self, db: Connection) -> list[Member]:
        return [each for each in self.series(db, [*self._by_run_id]) if each.part]

    def series(self, db: Connection, run_ids: Sequence[int], tag: str | None = None) -> list[Member]:
        found = {(each.run_id, each.tag): each for each in series(db, run_ids, tag)}
        for name in PARTS:
            if tag is None or tag.startswith(f"{name}/"):
                parts = {own: part for own in run_ids if (part := self._by_run_id.get(own, {}).get(name))}
                owners = {self._ids[part]: own for own, part in parts.items()}
                for each in series(db, [*owners], tag and tag.removeprefix(f"{name}/")):
                    own, lent = owners[each.run_id], f"{name}/{each.tag}"
                    found.setdefault((own, lent), each._replace(run_id=own, tag=lent, part=name))
        return [*found.values()]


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
