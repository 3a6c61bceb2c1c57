"""The mean and spread of a group's curves: read whole, remembered, and sampled for a chart."""

import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from fastapi import HTTPException
from numpy.typing import NDArray

from tbwatch.analysis.band import Band, Curve, band_of
from tbwatch.analysis.downsample import ENTRY, as_entries, downsample
from tbwatch.analysis.smoothing import smooth
from tbwatch.analysis.table import Column, Row
from tbwatch.database import members
from tbwatch.database.connection import Connection
from tbwatch.database.slices import Missing
from tbwatch.server import limits
from tbwatch.server import table_schemas as schemas
from tbwatch.verdict import Kind

_REMEMBERED_STEPS = 1_500_000  # 60 MB.
_REMEMBERED_BANDS = 200


class Noted(NamedTuple):
    band: Band
    notes: list[str]


class Bands:
    """A zoom, or another weight, reads no curve again. For any thread."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Noted] = {}  # The one used last is the last.
        self._lock = threading.Lock()

    def of(self, db: Connection, runs: Mapping[int, Row], series: Sequence[members.Member]) -> Noted:
        """`runs` are by id, and `series` theirs of one tag."""
        key = db.id, hash((len(runs), *((each, len(runs[each.run_id].incidents)) for each in series)))
        with self._lock:
            known = self._known
            found = known[key] = known.pop(key) if key in known else _read(db, runs, series)
            size = sum(len(each.band.steps) for each in known.values())
            while size > _REMEMBERED_STEPS or len(known) > _REMEMBERED_BANDS:
                size -= len(known.pop(next(iter(known))).band.steps)
            return found


def sample(noted: Noted, steps: tuple[int, int], most: int, smoothing: float) -> schemas.Band:
    band = noted.band
    begins = np.zeros(len(band.steps), np.bool_)
    begins[band.starts] = True
    total, rows = _picked(band, steps, most)
    return schemas.Band(
        total=total,
        step=band.steps[rows].tolist(),
        mean=band.mean[rows].tolist(),
        spread=band.spread[rows].tolist(),
        smoothed_mean=smooth(band.mean, smoothing, begins)[rows].tolist(),
        smoothed_spread=smooth(band.spread, smoothing, begins)[rows].tolist(),
        count=(band.finite + band.nonfinite)[rows].tolist(),
        nonfinite=band.nonfinite[rows].tolist(),
        breaks=(np.flatnonzero(np.diff(np.cumsum(begins)[rows])) + 1).tolist(),
        notes=noted.notes,
    )


def _read(db: Connection, runs: Mapping[int, Row], series: Sequence[members.Member]) -> Noted:
    if (size := members.points_in(db, series)) > limits.GROUP_POINTS:
        raise HTTPException(
            422,
            f"A group's curves have {size:,} points, and a mean takes at most {limits.GROUP_POINTS:,}. "
            "Filter the runs, or group them by more keys.",
        )
    found = [
        (runs[each.run_id], _with_nan(curve, runs[each.run_id], each.tag))
        for each in series
        if len((curve := members.curve(db, each)).steps)
    ]
    if not found:
        raise Missing("No run of such a group has that tag. /api/v1/table lists the groups.")
    band = band_of([curve for _, curve in found])
    return Noted(band, [*_notes(len(runs), found, band)])


def _with_nan(curve: Curve, row: Row, tag: str) -> Curve:
    """The zeros that Transformers logs for a NaN loss would pull the mean down."""
    if not Column("last", tag).hides_nan(row):
        return curve
    return curve._replace(values=np.where(curve.values == 0, np.nan, curve.values))


def _picked(band: Band, steps: tuple[int, int], most: int) -> tuple[int, NDArray[np.intp]]:
    """How many steps are in the range, and the rows to send: the mean's extremes, and each break's sides."""
    low, high = np.searchsorted(band.steps, steps[0]), np.searchsorted(band.steps, steps[1], "right")
    points = np.zeros(len(band.steps[low:high]), ENTRY)
    points["step"], points["value"] = band.steps[low:high], band.mean[low:high]
    turns = np.union1d(band.starts, np.flatnonzero(np.diff(band.nonfinite > 0)) + 1)
    turns = turns[(turns > low) & (turns < high)] - low
    _, rows = downsample(as_entries(points), most, ends=[*(turns - 1).tolist(), *turns.tolist()])
    return len(points), rows + low


def _notes(size: int, found: Sequence[tuple[Row, Curve]], band: Band) -> Iterator[str]:
    def some(count: int) -> str:
        return f"{count:,} of {size:,} runs"

    def up_to(steps: Sequence[int]) -> str:
        return ("up to " if len(set(steps)) > 1 else "") + some(len(steps))

    curves = [curve for _, curve in found]
    if lacking := size - len(found):
        yield f"{some(lacking)} did not log this."
    if broken := [step for curve in curves if (step := curve.first_nonfinite) is not None]:
        yield f"{some(len(broken))} had values that are not finite, from step {min(broken):,}."
    if diverged := sum(any(each.kind == Kind.DIVERGED for each in row.incidents) for row, _ in found):
        yield f"{some(diverged)} diverged."
    if starts := [int(curve.steps[0]) for curve in curves if curve.steps[0] > band.steps[0]]:
        yield f"Before step {max(starts):,}, the mean lacks {up_to(starts)} that began later."
    sound = [curve for curve in curves if np.isfinite(curve.values[-1])]  # The others left the mean sooner.
    if ends := [int(curve.steps[-1]) for curve in sound if curve.steps[-1] < band.steps[-1]]:
        yield f"After step {min(ends):,}, the mean lacks {up_to(ends)} that got less far."
    if band.is_interpolated:
        yield "The runs logged at different steps, so they are interpolated."
