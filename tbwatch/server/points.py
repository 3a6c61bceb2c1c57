"""The queries for one series: raw and paged, or downsampled."""

import json
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from tbwatch.analysis.downsample import FEWEST_POINTS, means
from tbwatch.database import drawn, pages, sample
from tbwatch.database.connection import Connection
from tbwatch.database.pages import PagePlace
from tbwatch.database.schema import HIGHEST_STEP, LOWEST_STEP
from tbwatch.database.slices import NO_SERIES, Missing, Slice
from tbwatch.database.smoothed import Smoother
from tbwatch.model import Batch, slice_batch
from tbwatch.server import limits, schemas
from tbwatch.server.pool import Pool, Weight
from tbwatch.server.refusals import refusals
from tbwatch.server.scope import Scope, Visible
from tbwatch.sinks.rows import CSV_HEADER, csv_rows, json_rows

_ROW_BYTES = 250  # Roughly, without its names.
_LARGE_PAGE_BYTES = 4 << 20
_NEXT_LINK = {"Link": {"description": 'The next page, with `rel="next"`.', "schema": {"type": "string"}}}


class Choice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: str
    run: str
    tag: str
    view: Literal["curves", "scalars"] = Field(
        "scalars",
        description="`scalars` is every point. `curves` has one per step, less what a restart abandoned.",
    )
    min_step: int | None = Field(None, ge=LOWEST_STEP, le=HIGHEST_STEP, description="Inclusive.")
    max_step: int | None = Field(None, ge=LOWEST_STEP, le=HIGHEST_STEP, description="Inclusive.")

    def part(self, db: Connection, scope: Scope) -> Slice:
        if not scope.admits(self.source):
            raise Missing(NO_SERIES)
        return Slice(db, self.source, self.run, self.tag, (self.min_step, self.max_step))

    def hidden_in(self, part: Slice) -> int:
        return part.hidden if self.view == "curves" else 0


class PageChoice(Choice):
    limit: int = Field(10_000, ge=1, le=limits.SERIES_POINTS)
    after: str | None = Field(None, pattern=r"^[0-9]{1,19}(\.-?[0-9]{1,19}){3}$", description="From `next`.")

    @property
    def weight(self) -> Weight:
        size = self.limit * (_ROW_BYTES + len(self.source + self.run + self.tag))
        return "large" if size > _LARGE_PAGE_BYTES else "usual"

    def place(self) -> PagePlace | None:
        if not self.after:
            return None
        stretch, *rest = (max(min(int(part), HIGHEST_STEP), LOWEST_STEP) for part in self.after.split("."))
        return PagePlace(*divmod(stretch, 2**32), *rest)


class _Page(NamedTuple):
    rows: bytes
    next: str | None
    hidden: int


class SampleChoice(Choice):
    points: int = Field(1000, ge=FEWEST_POINTS, le=limits.SAMPLED_POINTS, description="At most this many.")
    smoothing: float = Field(0, ge=0, lt=1, description="The weight, as in TensorBoard. It adds `smoothed`.")
    spacing: Literal["linear", "log"] = Field(
        "linear", description="With `log`, each power of ten of the steps gets as many points."
    )


class Sampled(schemas.Sampled):
    __doc__ = schemas.Sampled.__doc__

    smoothed: list[schemas.ChartNumber] | None = Field(
        description="The debiased exponential average of all points up to each, also those left out or "
        "before `min_step`. In `scalars`, each stretch has its own. Null without `smoothing`."
    )


def point_routes(pool: Pool) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=refusals(404, 422))
    smoother = Smoother()

    @router.get("/series", response_model=schemas.Points)
    async def series(ask: Annotated[PageChoice, Query()], scope: Visible) -> Response:
        """A page of points: by step in `curves`, and else in the order of writing."""
        rows, after, hidden = await pool.read(
            lambda db: _page(ask.part(db, scope), ask, json_rows), ask.weight
        )
        points, following = rows[:-1].replace(b"\n", b","), json.dumps(after).encode()
        body = b'{"points":[%b],"next":%b,"hidden":%d}' % (points, following, hidden)
        return Response(body, media_type="application/json")

    @router.get(
        "/series.csv",
        response_class=Response,
        responses={200: {"content": {"text/csv": {}}, "headers": _NEXT_LINK}},
    )
    async def series_csv(ask: Annotated[PageChoice, Query()], scope: Visible, request: Request) -> Response:
        """The same page as the `csv` sink would write it, with its header."""
        rows, after, _ = await pool.read(lambda db: _page(ask.part(db, scope), ask, csv_rows), ask.weight)
        headers = {"Content-Disposition": 'attachment; filename="series.csv"'}
        if after:
            headers["Link"] = f'<?{request.url.include_query_params(after=after).query}>; rel="next"'
        return Response(CSV_HEADER.encode() + rows, headers=headers, media_type="text/csv")

    @router.get("/series/sampled")
    async def series_sampled(ask: Annotated[SampleChoice, Query()], scope: Visible) -> Sampled:
        """The two ends, and from each bucket the lowest, the highest and the first non-finite value."""
        return await pool.read(lambda db: _sample(ask.part(db, scope), ask, smoother), "chart")

    return router


def _page(part: Slice, ask: PageChoice, spell: Callable[[Batch], memoryview]) -> _Page:
    points = (pages.of_curve if ask.view == "curves" else pages.of_scalars)(part, ask.place(), ask.limit + 1)
    rows, taken, room = [], 0, limits.PAGE_BYTES
    for batch in pages.batches(part, points[: ask.limit]):
        width = len(spell(slice_batch(batch, 0, 1)))
        count = min(len(batch), max(room // width, 1))
        rows.append(spell(slice_batch(batch, 0, count)))
        taken += count
        if (room := room - count * width) < width:
            break
    after = _spelt(pages.place_of(points[taken - 1])) if taken < len(points) else None
    return _Page(b"".join(rows), after, ask.hidden_in(part))


def _spelt(place: PagePlace) -> str:
    return ".".join(map(str, (place.file * 2**32 + place.stretch, *place[2:])))


def _sample(part: Slice, ask: SampleChoice, smoother: Smoother) -> Sampled:
    found = drawn.pick(
        part,
        sample.of_curve if ask.view == "curves" else sample.of_scalars,
        ask.points,
        by_decade=ask.spacing == "log",
        with_earlier=ask.smoothing > 0,
    )
    columns = {name: found.entries[name].tolist() for name in ("step", "wall_time", "value", "count")}
    return Sampled(
        total=sum(columns["count"]),
        hidden=ask.hidden_in(part),
        mean=means(found.entries).tolist(),
        breaks=drawn.breaks(found),
        smoothed=smoother.smooth(part, found, ask.smoothing).tolist() if ask.smoothing else None,
        **columns,
    )
