"""All runs at one moment, and those of them that a question is about."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Literal, NamedTuple, TypeVar, cast

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field

from tbwatch.analysis.table import Column, Columns, Filter, Row, TableError, by_name, default_tags
from tbwatch.analysis.table.parts import in_parts, with_parts
from tbwatch.common.background import in_background
from tbwatch.database import catalog, hparams, table
from tbwatch.database.connection import Connection
from tbwatch.database.members import Parts
from tbwatch.server import limits
from tbwatch.server.lists import GUESSES
from tbwatch.server.pool import Pool
from tbwatch.server.scope import Scope
from tbwatch.verdict import Kind, RunState

T = TypeVar("T")

_FEW_RUNS = 100  # So few are read anew for each question.
_REST = 4  # More are read again after this many times as long as that took.
_REMEMBERED = 200
_SHELF_LIFE = 600.0  # Of a scope that nobody asks about.
_SAMPLED_RUNS = 500  # Enough to tell which tags some runs have.


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    filter: str = Field("", description="As in `tbwatch ls`: comparisons such as `lr<0.01`, and words.")
    state: RunState | None = Field(None, description="A run with none is taken as `guess` does in `runs`.")
    incident: Kind | Literal["any", "nan"] | None = Field(
        None, description="`nan` is for a latest value that is NaN or infinite."
    )
    group_by: list[str] = Field([], max_length=limits.COLUMNS, description="Repeat it for each key.")

    @property
    def key(self) -> Hashable:
        """Of the runs that match."""
        return self.filter, self.state, self.incident


class Matches(NamedTuple):
    rows: list[Row]  # By name.
    states: Counter[str]  # How many there would be with each `state`.
    incidents: Counter[str]


class Snapshot:
    def __init__(
        self, db: Connection, scope: Scope, known: hparams.Cache, texts: Sequence[str], tags: Iterable[str]
    ) -> None:
        self.store, self.now = db.id, time.time()
        self.in_scope = sources = scope.sources(db)
        self._ids = {(run.source, run.run): run.id for run in catalog.runs(db, sources)}
        self.parts = Parts(self._ids, known.by_run_id(db, sources))
        self.tag_counts = table.tag_counts(db, sources)
        for series in self.parts.lent(db):
            self.tag_counts[series.tag] = self.tag_counts.get(series.tag, 0) + 1
        self.tags = {*tags, *default_tags(self.tag_counts), *self.tags_in(texts)}  # These have figures.
        self.rows = by_name(with_parts(table.rows(db, sources, self.tags | in_parts(self.tags), known)))
        self.columns = Columns(self.rows, self.tag_counts)
        self.sources = {row.source for row in self.rows}
        self._shared = _shared_directory(self.sources)
        self._answers: dict[Hashable, object] = {}

    def tags_in(self, texts: Sequence[str]) -> set[str]:
        """At least those that the texts name."""
        whole = "\n".join(texts)
        return {tag for tag in self.tag_counts if tag in whole}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        answers = self._answers
        if key not in answers:
            if len(answers) > _REMEMBERED:
                answers = self._answers = {}
            answers[key] = work()
        return cast(T, answers[key])

    def id_of(self, row: Row) -> int:
        return self._ids[row.source, row.run]

    def place_of(self, row: Row) -> str:
        """What is shown of its source: the part that is its own, and of an only source nothing."""
        if len(self.sources) == 1:
            return row.source if row.run == "." else ""
        return row.source.removeprefix(self._shared)

    def state_of(self, row: Row) -> str:
        age = math.inf if row.last_write is None else self.now - row.last_write
        return row.state or next((state for most, state in GUESSES.items() if age < most), "none")

    def find(self, parameter: str, text: str, *, tags: bool | None = None) -> Column:
        with _refusing(parameter):
            return self.columns.find(text, tags=tags)

    def matches(self, db: Connection, ask: Question) -> Matches:
        return self.once(ask.key, lambda: self._matches(db, ask))

    def tags_of(self, db: Connection, rows: Sequence[Row]) -> dict[str, int]:
        """How many of them have each tag, or of a sample of them."""
        if len(rows) in (0, len(self.rows)):
            return self.tag_counts
        ids = [self.id_of(row) for row in rows[:: len(rows) // _SAMPLED_RUNS + 1]]
        folders = catalog.folders(db, source=self.in_scope)
        owners = {each.id: own for own in ids for each in folders.get(own, ())} | {own: own for own in ids}
        found = {(owners[series.run_id], series.tag) for series in self.parts.series(db, [*owners])}
        return Counter(tag for _, tag in found)

    def _matches(self, db: Connection, ask: Question) -> Matches:
        rows = self.rows
        if ask.filter.strip() and rows:
            with _refusing("filter"):
                rows = Filter(ask.filter, self.columns, [*map(self._shown, rows)]).apply(rows, self._shown)
        nonfinite = catalog.nonfinite_run_ids(db) if ask.incident == "nan" else ()

        def kinds_of(row: Row) -> Collection[str]:
            return {"any", *(each.kind for each in row.incidents)} if row.incidents else ()

        def has_incident(row: Row) -> bool:
            return not ask.incident or ask.incident in kinds_of(row) or self.id_of(row) in nonfinite

        in_state = [row for row in rows if not ask.state or self.state_of(row) == ask.state]
        return Matches(
            [*filter(has_incident, in_state)],
            Counter(map(self.state_of, filter(has_incident, rows))),
            Counter(kind for row in in_state for kind in kinds_of(row)),
        )

    def _shown(self, row: Row) -> str:
        return "\n".join([row.run, self.place_of(row), *map("=".join, row.labels.items())])


class _Kept(NamedTuple):
    snapshot: Snapshot
    is_due_at: float  # To be read anew, while it still answers.
    expires_at: float


class Snapshots:
    """Lets all who look at a large store share one reading of it, and wait for none."""

    def __init__(self, pool: Pool, scope: Scope) -> None:
        self._pool, self._scope, self._known = pool, scope, hparams.Cache()
        self._reading, self._renewing = threading.Lock(), threading.Lock()
        self._kept: _Kept | None = None

    def take(self, db: Connection, texts: Sequence[str]) -> Snapshot:
        """With the figures of the tags that the texts name."""
        if not (kept := self._fitting(db, texts)):
            with self._reading:
                return (self._fitting(db, texts) or self._read(db, texts)).snapshot
        if time.monotonic() > kept.is_due_at and self._renewing.acquire(blocking=False):
            in_background(self._renew)
        return kept.snapshot

    def _fitting(self, db: Connection, texts: Sequence[str]) -> _Kept | None:
        kept = self._kept
        if not kept or time.monotonic() > kept.expires_at or kept.snapshot.store != db.id:
            return None
        return kept if kept.snapshot.tags_in(texts) <= kept.snapshot.tags else None

    def _renew(self) -> None:
        try:
            with self._reading:
                self._pool.read_here(lambda db: self._read(db, ()))
        finally:
            self._renewing.release()

    def _read(self, db: Connection, texts: Sequence[str]) -> _Kept:
        began, before = time.monotonic(), self._kept
        tags = before.snapshot.tags if before and began < before.expires_at else ()
        snapshot = Snapshot(db, self._scope, self._known, texts, tags if len(tags) <= limits.COLUMNS else ())
        ended = time.monotonic()
        life = max(_REST * (ended - began), 0.5) if len(snapshot.rows) > _FEW_RUNS else 0
        self._kept = _Kept(snapshot, ended + life, ended + 2 * life)
        return self._kept


class Shelf:
    """Each scope has snapshots of its own, so that no count, column or message tells of another's runs."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._lock = pool, threading.Lock()
        self._kept: dict[Scope, tuple[Snapshots, float]] = {}

    def of(self, scope: Scope) -> Snapshots:
        with self._lock:
            now = time.monotonic()
            self._kept = {key: each for key, each in self._kept.items() if each[1] > now}
            snapshots = self._kept[scope][0] if scope in self._kept else Snapshots(self._pool, scope)
            self._kept[scope] = snapshots, now + _SHELF_LIFE
            return snapshots


def _shared_directory(sources: Iterable[str]) -> str:
    """With its slash, or empty. The root does not count."""
    levels = zip(*(source.rstrip("/").split("/")[:-1] for source in sources), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    return "/".join(shared) + "/" if any(shared) else ""


@contextmanager
def _refusing(parameter: str) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise HTTPException(422, f"{parameter}: {error}") from None
