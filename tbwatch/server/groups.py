"""The queries for one group of the table: its runs, and the mean and spread of their curves."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tbwatch.analysis import table
from tbwatch.analysis.downsample import FEWEST_POINTS
from tbwatch.analysis.table import Column, Group, Row
from tbwatch.analysis.table.parts import part_of
from tbwatch.database.connection import Connection
from tbwatch.database.members import Member
from tbwatch.database.schema import HIGHEST_STEP, LOWEST_STEP
from tbwatch.model import HparamValue
from tbwatch.server import limits
from tbwatch.server import table_schemas as schemas
from tbwatch.server.bands import Bands, sample
from tbwatch.server.lists import Paging
from tbwatch.server.pool import Pool
from tbwatch.server.refusals import refusals
from tbwatch.server.schemas import Incident
from tbwatch.server.scope import Scope, Visible
from tbwatch.server.snapshot import Question, Shelf, Snapshot

_MOST_INCIDENTS = 100
_LONGEST_VALUE = 48  # In a group's name.
_PLAIN_TEXT = re.compile(
    r"(?!(true|false|null|NaN|Infinity)$)[^\W\d][^\s\",]*"
)  # No other value is spelt so.


class GroupQuestion(Question):
    group: str = Field(description="Its name in `table`, with the same other parameters.")


class RunsQuestion(GroupQuestion, Paging):
    tag: str | None = Field(None, description="Only those that have it.")


class BandQuestion(GroupQuestion):
    tag: str
    min_step: int = Field(LOWEST_STEP, ge=LOWEST_STEP, le=HIGHEST_STEP, description="Inclusive.")
    max_step: int = Field(HIGHEST_STEP, ge=LOWEST_STEP, le=HIGHEST_STEP, description="Inclusive.")
    points: int = Field(1000, ge=FEWEST_POINTS, le=limits.SAMPLED_POINTS, description="At most this many.")
    smoothing: float = Field(0, ge=0, lt=1, description="As in `series/sampled`. It starts anew at a break.")


def group_routes(pool: Pool, shelf: Shelf) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=refusals(422))
    bands = Bands()

    def series_of(
        db: Connection, scope: Scope, ask: GroupQuestion, tag: str
    ) -> tuple[dict[int, Row], list[Member]]:
        snapshot = shelf.of(scope).take(db, [ask.filter])
        runs = _runs_in(db, snapshot, ask)
        return runs, snapshot.parts.series(db, [*runs], tag)

    @router.get("/group")
    async def group(ask: Annotated[GroupQuestion, Query()], scope: Visible) -> schemas.GroupFacts:
        def find(db: Connection) -> schemas.GroupFacts:
            snapshot = shelf.of(scope).take(db, [ask.filter])
            key = ("facts", ask.key, ask.group, *ask.group_by)
            return snapshot.once(key, lambda: _facts(db, snapshot, _runs_in(db, snapshot, ask)))

        return await pool.read(find)

    @router.get("/group/runs")
    async def group_runs(ask: Annotated[RunsQuestion, Query()], scope: Visible) -> schemas.GroupRuns:
        def find(db: Connection) -> list[schemas.GroupRun]:
            if ask.tag is None:
                rows = _runs_in(db, shelf.of(scope).take(db, [ask.filter]), ask).values()
                return [schemas.GroupRun(source=row.source, run=row.run, tag=None) for row in rows]
            runs, series = series_of(db, scope, ask, ask.tag)
            having = {each.run_id: each for each in series}
            return [_stored_as(row, having[own]) for own, row in runs.items() if own in having]

        page, next_offset = ask.page((await pool.read(find))[ask.offset :])
        return schemas.GroupRuns(runs=list(page), next_offset=next_offset)

    @router.get("/group/band", responses=refusals(404))
    async def group_band(ask: Annotated[BandQuestion, Query()], scope: Visible) -> schemas.Band:
        """From every point of the curves. Between two of its own points, a run is read off their line."""
        return await pool.read(
            lambda db: sample(
                bands.of(db, *series_of(db, scope, ask, ask.tag)),
                (ask.min_step, ask.max_step),
                ask.points,
                ask.smoothing,
            ),
            weight="large",
        )

    return router


def keys_of(snapshot: Snapshot, ask: Question) -> list[Column]:
    return [*dict.fromkeys(snapshot.find("group_by", text, tags=False) for text in ask.group_by)]


def groups_of(db: Connection, snapshot: Snapshot, ask: Question) -> dict[str, Group]:
    """By name."""

    def find() -> dict[str, Group]:
        by = keys_of(snapshot, ask)
        keys = [snapshot.columns.spell(column) for column in by]
        return {
            " ".join(f"{key}={_spelt(value)}" for key, value in zip(keys, group.values, strict=True)): group
            for group in table.grouped(snapshot.matches(db, ask).rows, by)
        }

    key = ("groups", ask.key, *ask.group_by)
    return snapshot.once(key, find) if ask.group_by and snapshot.rows else {}


def _runs_in(db: Connection, snapshot: Snapshot, ask: GroupQuestion) -> dict[int, Row]:
    """By id. A group that is gone has none."""
    group = groups_of(db, snapshot, ask).get(ask.group)
    return {snapshot.id_of(row): row for row in group.rows} if group else {}


def _stored_as(row: Row, series: Member) -> schemas.GroupRun:
    if not series.part:
        return schemas.GroupRun(source=row.source, run=row.run, tag=series.tag)
    run, tag = part_of(row.run, series.part), series.tag.partition("/")[2]
    return schemas.GroupRun(source=row.source, run=run, tag=tag)


def _spelt(value: HparamValue) -> str:
    """Short, and unlike any other value."""
    is_odd = isinstance(value, str) and not _PLAIN_TEXT.fullmatch(value)
    text = json.dumps(value, ensure_ascii=False) if is_odd else table.spelt(value)
    return text if len(text) <= _LONGEST_VALUE else f"{_digest(text)[:6]}…{text[-_LONGEST_VALUE + 8 :]}"


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()


def _facts(db: Connection, snapshot: Snapshot, runs: Mapping[int, Row]) -> schemas.GroupFacts:
    incidents = [
        Incident(source=row.source, run=row.run, **each._asdict())
        for row, each in islice(((r, i) for r in runs.values() for i in r.incidents), _MOST_INCIDENTS)
    ]
    by_tag = defaultdict(list)
    for series in snapshot.parts.series(db, [*runs]):
        by_tag[series.tag].append((series.id, series.revision, series.wall_time))
    shared = len(runs), sum(len(row.incidents) for row in runs.values())
    versions = {tag: _digest((shared, sorted(series))) for tag, series in by_tag.items()}
    return schemas.GroupFacts(size=len(runs), versions=versions, incidents=incidents)
