"""Drives one sink as a worker does, and compares its store with what it was given."""

from __future__ import annotations

import math
import reprlib
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from tbwatch.deliver.portions import Portions
from tbwatch.model import COLUMNS, Batch, labels_json
from tbwatch.sinks.protocol import SinkContext, TooLarge, is_count_by_reason
from tbwatch.testing.inputs import FILE, RECORD_SIZE, Point, batches_of

if TYPE_CHECKING:
    from tbwatch.testing.conformance import SinkConformance

__tracebackhide__ = True  # pytest then shows the test and the sink's own code.

_Row = tuple[tuple[str, Any], ...]  # What the store keeps of a point, in a form that compares.

_GUARANTEES = ("exactly once", "at least once", "latest value")
_SHOWN = 3


def require(holds: object, message: str) -> None:
    if not holds:
        raise AssertionError(message)


class Trial:
    def __init__(self, suite: SinkConformance, context: SinkContext) -> None:
        require(suite.guarantee in _GUARANTEES, f"Set `guarantee` to one of {_GUARANTEES}.")
        require(
            {"tag", "value"} <= set(suite.columns) <= set(COLUMNS),
            f"Set `columns` to 'tag', 'value' and whichever others of {COLUMNS} the store keeps.",
        )
        self.run = f"conformance_{uuid.uuid4().hex[:12]}"  # Starts the name of each of this trial's runs.
        self.sink = suite.make_sink(context)
        self._suite = suite
        self._context = context
        self._began = int(time.time()) - 60
        self._made = 0
        self._owed: dict[int, Point] = {}  # By `id`, so that a replay adds nothing.

    def __enter__(self) -> Self:
        try:
            self.store_id = self.sink.open()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # `close` has its own test, and must not hide another's failure.
            self.sink.close()

    def reopen(self) -> object:
        self.sink.close()
        return self.sink.open()

    def restart(self) -> object:
        self.sink.close()
        self.sink = self._suite.make_sink(self._context)
        return self.sink.open()

    def point(self, **columns: Any) -> Point:
        """The next of a live run: recent, later than all before it, and with a value of its own."""
        self._made += 1
        return {
            "source": "/logs",
            "run": self.run,
            "tag": "train/loss",
            "step": self._made,
            "wall_time": self._began + self._made / 100 + 0.000123,
            "value": self._made + 1 / 3,
            "file": FILE,
            "byte_offset": self._made * RECORD_SIZE,
            "ordinal": 0,
            "crc": 2**32 - self._made,
            "labels": {"team": "vision"},
        } | columns

    def points(self, count: int, **columns: Any) -> list[Point]:
        return [self.point(**{"tag": ("train/loss", "accuracy")[n % 2]} | columns) for n in range(count)]

    def portions(self, batches: Iterable[Batch]) -> Portions:
        most = getattr(self.sink, "points_per_write", None)
        require(
            most is None or (isinstance(most, int) and most > 0),
            f"points_per_write is {most!r}. Make it a positive integer.",
        )
        portions = Portions(most)
        portions.fill(batches)
        return portions

    def write(self, *stretches: Sequence[Point], may_refuse: int = 0, what: str = "ordinary points") -> int:
        """Returns how many points were refused. The store owes all of them until they are excused."""
        portions = self.portions(batch for stretch in stretches for batch in batches_of(stretch))
        refused: Counter[str] = Counter()
        while portions:
            portion = portions.next()
            try:
                refused.update(self._write_portion(portion, what))
            except TooLarge:
                portions.too_large(sum(map(len, portion)))
            else:
                portions.stored(sum(map(len, portion)))
        require(
            refused.total() <= may_refuse,
            f"write() refused {dict(refused)} for {what}, where at most {may_refuse} may be refused. "
            "A refused point never comes again. Refuse only the very points that can never be stored.",
        )
        self._owed |= {id(point): point for stretch in stretches for point in stretch}
        return refused.total()

    def excuse(self, points: Iterable[Point]) -> None:
        for point in points:
            del self._owed[id(point)]

    def absent(self, points: Iterable[Point]) -> list[Point]:
        held = self._held()
        return [point for point in points if self._expected(point) not in held]

    def check(self, when: str, if_lost: str, *, after_replay: bool = False) -> None:
        owed, held = self._owed_rows(), self._held()
        lost, surplus = owed - held, held - owed
        strange = [row for row in surplus if row not in owed]
        require(
            not (lost and strange),
            f"{when}, the store has other points than it was given. Store them unchanged or count them as "
            "refused. If the store must change them, say how in `stored_as`."
            f"{_listed('Given', lost)}{_listed('Found', strange)}",
        )
        require(not lost, f"{when}, points are lost. {if_lost}{_listed('Lost', lost)}")
        require(
            not strange,
            f"{when}, the store has points that were counted as refused, replaced by a later value or never "
            f"given. Check the counts that write() returns, and `guarantee`.{_listed('Found', strange)}",
        )
        require(
            not surplus or (after_replay and self._suite.guarantee == "at least once"),
            f"{when}, points are doubled. Store each once, by its key (source, run, file, byte_offset, crc, "
            'ordinal). If only a replay doubles them, you may set guarantee = "at least once".'
            f"{_listed('Doubled', surplus)}",
        )

    def _write_portion(self, portion: list[Batch], what: str) -> Mapping[str, int]:
        before, points = _fingerprint(portion), sum(map(len, portion))
        try:
            refused = self.sink.write(portion)
        except Exception as error:
            if isinstance(error, TooLarge) and points > 1:
                raise
            raise AssertionError(
                f"write() raised {error!r} for {what}. tbwatch would try that write for ever, and deliver "
                "nothing else. Leave out a point that can never be stored, and return {reason: count}."
            ) from error
        require(
            _fingerprint(portion) == before,
            "write() changed its batches, which tbwatch uses again for a retry. Change a copy.",
        )
        if refused is None:
            return {}
        require(
            is_count_by_reason(refused, points),
            f"write() returned {reprlib.repr(refused)} for {points} points. Return None, or how many of this "
            'write\'s points were refused for each reason, as in {"nonfinite": 1}.',
        )
        return refused

    def _owed_rows(self) -> Counter[_Row]:
        points = list(self._owed.values())
        require(
            len({self._suite.stored_as(dict(point))["tag"] for point in points})
            == len({point["tag"] for point in points}),
            "`stored_as` gives two tags one name, which mixes their curves. Keep them apart, or refuse one.",
        )
        if self._suite.guarantee == "latest value":
            series = [name for name in ("source", "run", "tag") if name in self._suite.columns]
            points = list({tuple(point[name] for name in series): point for point in points}.values())
        return Counter(map(self._expected, points))

    def _expected(self, point: Point) -> _Row:
        return self._row(self._suite.stored_as(dict(point)))

    def _held(self) -> Counter[_Row]:
        rows = map(self._row, self._suite.read(self._context))
        # Tests may share a store that keeps runs apart.
        return Counter(row for row in rows if self.run in str(dict(row).get("run", self.run)))

    def _row(self, point: Mapping[str, Any]) -> _Row:
        cells = dict(point)
        missing = [name for name in self._suite.columns if name not in cells]
        require(not missing, f"A row of read() or stored_as() lacks {missing}. Add them, or set `columns`.")
        return tuple((name, _comparable(cells[name])) for name in COLUMNS if name in self._suite.columns)


def _comparable(cell: Any) -> Any:
    if isinstance(cell, float) and math.isnan(cell):
        return math.nan  # Tuples take one and the same object for equal.
    return labels_json(cell) if isinstance(cell, Mapping) else cell


def _fingerprint(batches: Sequence[Batch]) -> list[str]:
    return [repr(getattr(batch, field.name)) for batch in batches for field in fields(Batch)]


def _listed(title: str, rows: Iterable[_Row]) -> str:
    lines = [" ".join(f"{name}={cell!r:.60}" for name, cell in row) for row in rows]
    more = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    return "\n  ".join([f"\n{title}:", *lines[:_SHOWN], *more])
