"""The queries for sources, runs, incidents, hyperparameters, tags and latest values."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, takewhile
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from tbwatch.database import catalog, hparams
from tbwatch.database.connection import Connection
from tbwatch.database.sources import Sources
from tbwatch.server import limits, schemas
from tbwatch.server.pool import Pool
from tbwatch.server.refusals import refusals
from tbwatch.server.scope import Visible
from tbwatch.verdict import Kind, RunState

T = TypeVar("T")

GUESSES = {300: RunState.RUNNING, 86_400: RunState.STALLED}  # By the most seconds since the last write.


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)  # A misspelt filter must not match all.

    limit: int = Field(1000, ge=1, le=limits.LIST_ITEMS)
    offset: int = Field(0, ge=0, le=2**53)

    def page(self, found: Sequence[T]) -> tuple[Sequence[T], int | None]:
        """The items and the next offset. `found` has more than `limit` if there is another page."""
        sizes = accumulate(len(repr(item)) for item in found[: self.limit])
        count = max(len(list(takewhile(lambda size: size <= limits.PAGE_BYTES, sizes))), 1)
        return found[:count], self.offset + count if len(found) > count else None


class RunFilter(Paging):
    source: str | None = None
    search: str = Field("", description="Words that all stand in the name, source or labels; in any case.")
    min_age: float = Field(0, description="Only runs whose last write is at least this many seconds ago.")
    max_age: float | None = Field(None, description="Only runs whose last write is more recent than this.")
    nonfinite: bool = Field(False, description="Only runs with a latest value that is NaN or infinite.")
    state: RunState | Literal["none"] | None = Field(None, description="`none` is for runs with no state.")
    guess: bool = Field(
        False,
        description="For `state` and `states`, take a run that has none as running for 5 minutes after its "
        "last write, and then as stalled until a day has passed.",
    )
    incident: Kind | Literal["any"] | None = Field(None, description="Only runs that have such an incident.")
    order: Literal["name", "last_write"] = Field("name", description="`last_write` puts the newest first.")


class TagFilter(Paging):
    source: str | None = None
    run: str | None = None


class IncidentFilter(TagFilter):
    kind: Kind | None = None


class HparamFilter(TagFilter):
    key: str | None = None


class SeriesFilter(TagFilter):
    tag: str | None = None


def list_routes(pool: Pool) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=refusals(422))

    @router.get("/store")
    async def store(scope: Visible) -> schemas.Store:
        await pool.read(lambda _: None)  # If it has gone meanwhile, this makes it.
        return schemas.Store(created=pool.created if scope.is_everything else None)

    @router.get("/sources")
    async def sources(ask: Annotated[Paging, Query()], scope: Visible) -> schemas.Sources:
        found = await pool.read(lambda db: catalog.sources(db, scope.sources(db), ask.limit + 1, ask.offset))
        page, next_offset = ask.page(found)
        return schemas.Sources(
            sources=[schemas.Source(**each._asdict()) for each in page], next_offset=next_offset
        )

    @router.get("/runs")
    async def runs(ask: Annotated[RunFilter, Query()], scope: Visible) -> schemas.Runs:
        return await pool.read(lambda db: _runs(db, scope.sources(db, ask.source), ask))

    @router.get("/incidents")
    async def incidents(ask: Annotated[IncidentFilter, Query()], scope: Visible) -> schemas.Incidents:
        """By source, run and step."""
        kind = ask.kind and str(ask.kind)
        found = await pool.read(
            lambda db: catalog.incidents(
                db, scope.sources(db, ask.source), ask.run, kind, ask.limit + 1, ask.offset
            )
        )
        page, next_offset = ask.page(found)
        return schemas.Incidents(
            incidents=[schemas.Incident(**each._asdict()) for each in page], next_offset=next_offset
        )

    @router.get("/hparams", name="hparams")
    async def hyperparameters(ask: Annotated[HparamFilter, Query()], scope: Visible) -> schemas.Hparams:
        """One item for each run and key, by source, run and key."""
        found = await pool.read(
            lambda db: hparams.page(
                db, scope.sources(db, ask.source), ask.run, ask.key, ask.limit + 1, ask.offset
            )
        )
        page, next_offset = ask.page(found)
        items = [schemas.Hparam(**each._asdict()) for each in page]
        return schemas.Hparams(hparams=items, next_offset=next_offset)

    @router.get("/tags")
    async def tags(ask: Annotated[TagFilter, Query()], scope: Visible) -> schemas.Tags:
        found = await pool.read(
            lambda db: catalog.tags(db, scope.sources(db, ask.source), ask.run, ask.limit + 1, ask.offset)
        )
        page, next_offset = ask.page(found)
        return schemas.Tags(tags=list(page), next_offset=next_offset)

    @router.get("/latest")
    async def latest(ask: Annotated[SeriesFilter, Query()], scope: Visible) -> schemas.Latest:
        """Each series' last point, though one at step 0 does not displace a higher step."""
        found = await pool.read(
            lambda db: catalog.latest(
                db, scope.sources(db, ask.source), ask.run, ask.tag, ask.limit + 1, ask.offset
            )
        )
        page, next_offset = ask.page(found)
        values = [schemas.LatestValue(**each._asdict()) for each in page]
        return schemas.Latest(latest=values, next_offset=next_offset)

    return router


def _runs(db: Connection, sources: Sources, ask: RunFilter) -> schemas.Runs:
    now = time.time()
    runs = [run for run in catalog.runs(db, sources) if run.age(now) >= ask.min_age]
    if ask.max_age is not None:
        runs = [run for run in runs if run.age(now) < ask.max_age]
    if ask.nonfinite:
        wanted = catalog.nonfinite_run_ids(db)
        runs = [run for run in runs if run.id in wanted]
    if words := set(ask.search.lower().split()):
        runs = [run for run in runs if run.has_words(words)]
    standings, incidents = catalog.standings(db, sources), catalog.incident_counts(db)

    def state_of(run: catalog.StoredRun) -> str:
        if run.id in standings:
            return standings[run.id].state
        guesses = (state for age, state in GUESSES.items() if ask.guess and run.age(now) < age)
        return next(guesses, "none")

    def kinds_of(run: catalog.StoredRun) -> list[str]:
        return ["any", *incidents[run.id]] if run.id in incidents else []

    in_state = [run for run in runs if state_of(run) == ask.state] if ask.state else runs
    states = Counter(state_of(run) for run in runs if not ask.incident or ask.incident in kinds_of(run))
    kinds = Counter(kind for run in in_state for kind in kinds_of(run))
    runs = [run for run in in_state if not ask.incident or ask.incident in kinds_of(run)]
    if ask.order == "last_write":
        runs.sort(key=lambda run: math.inf if run.last_write is None else -run.last_write)
    page, next_offset = ask.page(runs[ask.offset :])
    summaries = catalog.summaries(db, [run.id for run in page])
    described = [
        _run(run, summaries[run.id], standings.get(run.id), incidents.get(run.id, {})) for run in page
    ]
    return schemas.Runs(
        runs=described, total=len(runs), now=now, next_offset=next_offset, states=states, incidents=kinds
    )


def _run(
    run: catalog.StoredRun,
    summary: catalog.Summary,
    standing: catalog.Standing | None,
    incidents: dict[Kind, int],
) -> schemas.Run:
    state, reason, host, step = standing or (None, None, None, None)
    return schemas.Run(
        source=run.source, run=run.run, labels=run.labels, last_write=run.last_write,
        **(summary if summary.tags else summary._replace(last_step=step))._asdict(),
        state=state, reason=reason, host=host, incidents=incidents,
    )  # fmt: skip
