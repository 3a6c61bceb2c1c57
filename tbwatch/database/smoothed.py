"""Smooths a sample as if it had every point, and reads few of them.

An average forgets, so only the spans of a rollup that lie shortly before a drawn point are read. A plain
mean does for the others. What was read is remembered, so that a live curve costs only its new points.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator

import numpy as np
from numpy.typing import NDArray

from tbwatch.analysis.downsample import Entries, means
from tbwatch.analysis.smoothing import Numbers, run_up, smooth_spans, weighted_means
from tbwatch.database.sample import Sample
from tbwatch.database.slices import Slice

# By its last step. The mark tells whether the curve has changed there since.
_SPAN = np.dtype([("step", "q"), ("mark", "Q"), ("mean", "d")])
_Spans = NDArray[np.void]
_POINT = np.dtype([("step", "q"), ("value", "d")])
_RANGE = "SELECT step, value FROM tbwatch_curve WHERE series_id = ? AND step > ? AND step <= ?"
_SPANS_AT_ONCE = 300  # Older SQLite takes 999 parameters. A span has at most 128 points.
_REMEMBERED_SPANS = 1_000_000  # 24 MB, for some 30 million points.
_REMEMBERED_CURVES = 2_000


class Smoother:
    """For any number of threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: OrderedDict[Hashable, _Spans] = OrderedDict()

    def smooth(self, part: Slice, sample: Sample, weight: float) -> Numbers:
        """The average at each of its entries."""
        among, values = sample.among, sample.entries["value"]
        span_means = np.nan_to_num(means(among))
        if (rows := _rows_that_matter(sample, weight)).size:
            span_means[rows] = self._means(part, among, rows, weight)
        begins = np.diff(sample.stretch_of, prepend=-1) != 0
        averages = smooth_spans(span_means, among["finite"], weight, begins)
        return np.where(np.isfinite(values), averages[sample.rows], values)

    def _means(self, part: Slice, among: Entries, rows: NDArray[np.intp], weight: float) -> Numbers:
        key = (part.db.id, part.id, weight)
        with self._lock:
            known = self._known.get(key, np.empty(0, _SPAN))
        spans = np.empty(len(rows), _SPAN)
        spans["step"], spans["mark"], spans["mean"] = among["step"][rows], _marks(among[rows]), np.nan
        _, here, there = np.intersect1d(spans["step"], known["step"], assume_unique=True, return_indices=True)
        is_same = spans["mark"][here] == known["mark"][there]
        spans["mean"][here[is_same]] = known["mean"][there[is_same]]
        if (unknown := np.isnan(spans["mean"])).any():
            spans["mean"][unknown] = np.concatenate([*_read(part, among, rows[unknown], weight)])
        self._remember(key, np.concatenate([np.delete(known, there), spans]))
        return spans["mean"]

    def _remember(self, key: Hashable, spans: _Spans) -> None:
        with self._lock:
            self._known[key] = spans
            self._known.move_to_end(key)
            size = sum(map(len, self._known.values()))
            while size > _REMEMBERED_SPANS or len(self._known) > _REMEMBERED_CURVES:
                size -= len(self._known.popitem(last=False)[1])


def _rows_that_matter(sample: Sample, weight: float) -> NDArray[np.intp]:
    """Those of `among` that have several finite values, within the run-up of a drawn one. By step."""
    among = sample.among
    seen = np.cumsum(among["finite"])
    rows = np.flatnonzero(among["finite"][: sample.rows.max(initial=-1) + 1] > 1)
    next_drawn = sample.rows[np.searchsorted(sample.rows, rows)]
    rows = rows[seen[next_drawn] - seen[rows] < run_up(weight, among["value"])]
    return np.asarray(rows[np.argsort(among["step"][rows])])


def _marks(spans: Entries) -> NDArray[np.uint64]:
    total, time, count = (spans[name].view(np.uint64) for name in ("sum", "wall_time", "count"))
    return np.asarray(total + time * np.uint64(0x9E3779B97F4A7C15) + (count << np.uint64(56)))


def _read(part: Slice, among: Entries, rows: NDArray[np.intp], weight: float) -> Iterator[Numbers]:
    for some in np.split(rows, range(_SPANS_AT_ONCE, len(rows), _SPANS_AT_ONCE)):
        lows, highs = among["step"][some - 1], among["step"][some]
        is_apart = lows[1:] != highs[:-1]
        ranges = zip(lows[np.r_[True, is_apart]].tolist(), highs[np.r_[is_apart, True]].tolist(), strict=True)
        parameters = [number for low, high in ranges for number in (part.id, low, high)]
        query = " UNION ALL ".join([_RANGE] * (len(parameters) // 3))
        points = np.fromiter(part.db.numbers(query, *parameters), _POINT)  # NULL becomes NaN.
        values = points["value"][np.argsort(points["step"], kind="stable")]
        yield weighted_means(values, among["count"][some], weight)
