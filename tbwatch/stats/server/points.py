"""The queries for one series: raw and paged, or downsampled."""

import json
from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from tbwatch.model import Batch, slice_batch
from tbwatch.rows import CSV_HEADER, csv_rows, json_rows
from tbwatch.stats.downsample import FEWEST_POINTS, downsample
from tbwatch.stats.server import limits, schemas
from tbwatch.stats.server.pool import Pool
from tbwatch.stats.server.problems import problems
from tbwatch.stats.store.connection import Connection
from tbwatch.stats.store.series import HIGHEST_STEP, LOWEST_STEP, Place, Series, place_of

_NEXT_LINK = {"Link": {"description": 'The next page, with `rel="next"`.', "schema": {"type": "string"}}}


class Choice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: str
    run: str
    tag: str
    view: Literal["curves", "scalars"] = Field(
        "scalars", description="`scalars` is every point. `curves` hides those that a restart wrote over."
    )
    min_step: int | None = Field(None, ge=LOWEST_STEP, le=HIGHEST_STEP, description="Inclusive.")
    max_step: int | None = Field(None, ge=LOWEST_STEP, le=HIGHEST_STEP, description="Inclusive.")

    def series(self, db: Connection) -> Series:
        steps = (self.min_step, self.max_step)
        return Series(db, self.source, self.run, self.tag, steps, curves=self.view == "curves")


class PageChoice(Choice):
    limit: int = Field(10_000, ge=1, le=limits.SERIES_POINTS)
    after: str | None = Field(None, pattern=r"^[0-9]{1,19}(\.[0-9]{1,19}){3}$", description="From `next`.")

    def place(self) -> Place | None:
        return (
            Place(*(min(int(part), HIGHEST_STEP) for part in self.after.split("."))) if self.after else None
        )


class SampleChoice(Choice):
    points: int = Field(1000, ge=FEWEST_POINTS, le=limits.SAMPLED_POINTS, description="At most this many.")


def point_routes(pool: Pool) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=problems(404, 422))

    @router.get("/series", response_model=schemas.Points)
    async def series(ask: Annotated[PageChoice, Query()]) -> Response:
        """A page of points, in the order of writing."""
        rows, after = await pool.read(lambda db: _page(db, ask, json_rows))
        body = b'{"points":[%b],"next":%b}' % (rows[:-1].replace(b"\n", b","), json.dumps(after).encode())
        return Response(body, media_type="application/json")

    @router.get(
        "/series.csv",
        response_class=Response,
        responses={200: {"content": {"text/csv": {}}, "headers": _NEXT_LINK}},
    )
    async def series_csv(ask: Annotated[PageChoice, Query()], request: Request) -> Response:
        """The same page as the `csv` sink would write it, with its header."""
        rows, after = await pool.read(lambda db: _page(db, ask, csv_rows))
        headers = {"Content-Disposition": 'attachment; filename="series.csv"'}
        if after:
            headers["Link"] = f'<?{request.url.include_query_params(after=after).query}>; rel="next"'
        return Response(CSV_HEADER.encode() + rows, headers=headers, media_type="text/csv")

    @router.get("/series/sampled")
    async def series_sampled(ask: Annotated[SampleChoice, Query()]) -> schemas.Sampled:
        """The two ends, and from each bucket the lowest, the highest and the first non-finite value."""
        return await pool.read(lambda db: _sample(db, ask))

    return router


def _page(db: Connection, ask: PageChoice, spell: Callable[[Batch], memoryview]) -> tuple[bytes, str | None]:
    """The rows, and the `after` of the next page."""
    series = ask.series(db)
    points = series.page(ask.place(), ask.limit + 1)
    rows, taken, room = [], 0, limits.PAGE_BYTES
    for batch in series.batches(points[: ask.limit]):
        width = len(spell(slice_batch(batch, 0, 1)))
        count = min(len(batch), max(room // width, 1))
        rows.append(spell(slice_batch(batch, 0, count)))
        taken += count
        if (room := room - count * width) < width:
            break
    return b"".join(rows), ".".join(map(str, place_of(points[taken - 1]))) if taken < len(points) else None


def _sample(db: Connection, ask: SampleChoice) -> schemas.Sampled:
    points = ask.series(db).plotted()
    rows, counts, means = downsample(points["step"], points["value"], ask.points)
    columns = {name: points[name][rows].tolist() for name in ("step", "wall_time", "value")}
    return schemas.Sampled(total=len(points), count=counts.tolist(), mean=means.tolist(), **columns)
