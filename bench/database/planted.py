"""Long curves whose every value is known, with spikes and a NaN planted in them."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from bench.data import TAGS, write_curve
from bench.measure import require

# By share of the length. One of each kind lies within the narrowest zoom.
_PLANTED = {0.1301: 50, 0.2103: -40, 0.3707: 30, 0.5051: 20, 0.5107: -10, 0.5153: math.nan, 0.8311: 60}
_ZOOM_CENTRE = 0.510373  # Not round, so that no range of a rollup ends where a zoom does.
_RESUMED_AT, _DIED_AT, _ABANDONED_VALUE = 0.300417, 0.400417, 1000.0


class Curve:
    def __init__(self, run: str, length: int, *, resumed: bool = False) -> None:
        self.run, self.length = run, length
        self._abandoned = range(int(length * _RESUMED_AT), int(length * _DIED_AT)) if resumed else range(0)
        self.written = length + len(self._abandoned)
        self.address = {"source": "logs", "run": run, "tag": TAGS[0]}

    @cached_property
    def planted(self) -> dict[int, float]:
        return {int(share * self.length): value for share, value in _PLANTED.items()}

    def write(self, logdir: Path) -> None:
        def first_file() -> Iterator[tuple[int, float]]:
            yield from self._points(range(self._abandoned.start))
            yield from ((step, _ABANDONED_VALUE) for step in self._abandoned)

        last_file = self._points(range(self._abandoned.start, self.length))
        write_curve(logdir / self.run, *([first_file()] if self._abandoned else []), last_file)

    def zoom(self, times: int) -> range:
        width = self.length // times
        start = int(self.length * _ZOOM_CENTRE) - width // 2 if times > 1 else 0
        return range(start, start + width)

    def require_point(self, step: int, value: float | str) -> None:
        """The API spells NaN as a string."""
        found, written = float(value), self._value(step)
        same = math.isnan(found) if math.isnan(written) else abs(found - written) < 1e-6
        require(same, f"{self.run} has {found} at step {step}, not {written}")

    def _points(self, steps: range) -> Iterator[tuple[int, float]]:
        return ((step, self._value(step)) for step in steps)

    def _value(self, step: int) -> float:
        return self.planted.get(step, math.exp(-step / self.length) + 0.05 * math.sin(step * 0.7))
