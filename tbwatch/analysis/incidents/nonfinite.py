"""A loss that is NaN or infinite, or a gradient norm that stays so. It looks at every file and every loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite, isnan
from typing import Any

from tbwatch.analysis.curves import is_date
from tbwatch.analysis.incidents.alarms import Alarm
from tbwatch.analysis.incidents.columns import byte_of_each
from tbwatch.analysis.incidents.files import Origin
from tbwatch.analysis.incidents.tags import Meaning, Role
from tbwatch.model import Batch
from tbwatch.verdict import Kind

RECOVERY = (
    5  # Finite points. Each relapse asks for four times as many, or a flickering loss would never stop.
)
FORGOTTEN_AFTER = 10_000
NORM_POINTS, NORM_STEPS = 5, 8
# Mixed precision halves its scale at each step until the gradients fit, from as much as 2**32.
FIRST_STEPS, NORM_STEPS_AT_FIRST = 100, 32
NORM_POINTS_AT_MOST = 50  # Where the step is the epoch.
MOST_SERIES = 256

_TRANSFORMERS_LOSS = "train/loss"
_AS_ZERO = f"and {_TRANSFORMERS_LOSS} is 0, which is how Transformers logs a NaN loss"
_WATCHED = Role.TRAINING, Role.EVALUATION, Role.NORM


@dataclass
class _Trouble:
    """The last incident, and its latest bad point."""

    tag: str
    file: int
    step: int
    time: float = 0.0  # The latest that is a date.
    recovery: int = RECOVERY


class Nonfinite:
    def __init__(self, saved: Any = None) -> None:
        saved = saved or {"trouble": None, "finite": [], "norms": [], "zero_at": None}
        self._trouble = _Trouble(**saved["trouble"]) if saved["trouble"] else None
        # By file and tag: finite points since the last bad one; a norm's bad points in a row, and from when.
        self._finite: dict[tuple[int, str], int] = {(file, tag): n for file, tag, n in saved["finite"]}
        self._norms = {(file, tag): (points, since) for file, tag, points, since in saved["norms"]}
        self._zero_at: int | None = saved["zero_at"]  # The step of Transformers' last loss, if that was 0.

    def save(self) -> object:
        return {
            "trouble": dict(vars(self._trouble)) if self._trouble else None,
            "finite": [[*key, points] for key, points in self._finite.items()],
            "norms": [[*key, *streak] for key, streak in self._norms.items()],
            "zero_at": self._zero_at,
        }

    def add(self, batch: Batch, meanings: Sequence[Meaning], origin: Origin) -> list[Alarm]:
        rows: Sequence[int] = range(len(batch.step))
        if len(rows) > 1 and not (self._trouble or self._norms or _has_bad_point(batch, meanings)):
            rows = _last_row(batch, _TRANSFORMERS_LOSS)
        alarms = []
        roles = [meaning.role if meaning.role in _WATCHED else None for meaning in meanings]
        indexes = batch.tag_index
        for row in rows:
            if role := roles[indexes[row]]:
                tag, step, value = batch.tags[indexes[row]], batch.step[row], batch.value[row]
                time = batch.wall_time[row]
                if tag == _TRANSFORMERS_LOSS:
                    self._zero_at = step if value == 0 else None
                if isfinite(value):
                    self._take_finite(origin, tag, step, time)
                elif role is not Role.NORM:
                    if self._is_new(origin, tag, step, time):
                        message = f"{tag} became {_what(value)} at step {step:,}."
                        alarms.append(Alarm(row, Kind.NONFINITE, tag, time, time, step, message))
                elif self._norm_stays(origin, tag, step) and self._is_new(origin, tag, step, time):
                    points, since = self._norms.get((origin.number, tag), (1, step))
                    proof = _AS_ZERO if step == self._zero_at else f"for {points} points in a row"
                    message = f"{tag} has been {_what(value)} since step {since:,}, {proof}."
                    alarms.append(Alarm(row, Kind.NONFINITE, tag, time, time, since, message))
        return alarms

    def _norm_stays(self, origin: Origin, tag: str, step: int) -> bool:
        """Take a gradient norm's bad point."""
        points, since = self._norms.get((origin.number, tag), (0, step))
        _put(self._norms, (origin.number, tag), (points := points + 1, since))
        steps = NORM_STEPS_AT_FIRST if since <= FIRST_STEPS else NORM_STEPS
        has_lasted = points >= NORM_POINTS_AT_MOST or (points >= NORM_POINTS and step - since >= steps)
        return has_lasted or step == self._zero_at

    def _is_new(self, origin: Origin, tag: str, step: int, time: float) -> bool:
        """Take a bad point. Only a series that has been well since the last one can show a new event."""
        trouble, is_new = self._trouble, True
        if not trouble:
            trouble = self._trouble = _Trouble(tag, origin.number, step)
        elif self._finite.get((origin.number, tag), 0) >= trouble.recovery:
            trouble.tag, trouble.recovery = tag, trouble.recovery * 4
        else:
            is_new = False
        if tag == trouble.tag:
            trouble.file, trouble.step = origin.number, step
        if is_date(time) and time > trouble.time:
            trouble.time = time
        self._finite.clear()
        return is_new

    def _take_finite(self, origin: Origin, tag: str, step: int, time: float) -> None:
        key = origin.number, tag
        if self._norms:
            self._norms.pop(key, None)
            self._norms.pop((origin.number - 1, tag), None)  # Its file may have ended on a bad point.
        if not (trouble := self._trouble):
            return
        is_same_file = origin.number == trouble.file
        if not is_same_file and is_date(time) and time < trouble.time:  # Another rank, read later.
            return
        _put(self._finite, key, points := self._finite.get(key, 0) + 1)
        has_resumed = step < trouble.step if is_same_file else origin.follows(trouble.file, trouble.time)
        if tag == trouble.tag and (has_resumed or points == FORGOTTEN_AFTER):
            self._trouble = None
            self._finite.clear()


def _what(value: float) -> str:
    return "NaN" if isnan(value) else "infinite"


def _has_bad_point(batch: Batch, meanings: Sequence[Meaning]) -> bool:
    tops = byte_of_each(batch.value, 7).replace(b"\xff", b"\x7f")  # The sign and the top of the exponent.
    row = -1
    while (row := tops.find(b"\x7f", row + 1)) >= 0:
        if meanings[batch.tag_index[row]].role in _WATCHED:
            return True
    return False


def _last_row(batch: Batch, tag: str) -> list[int]:
    try:
        return [len(batch) - 1 - batch.tag_index[::-1].index(batch.tags.index(tag))]
    except ValueError:
        return []


def _put(table: dict[tuple[int, str], Any], key: tuple[int, str], value: object) -> None:
    """The first series of the newest files keep their places."""
    if key not in table and len(table) >= MOST_SERIES:
        oldest = next(iter(table))
        if oldest[0] >= key[0]:
            return
        del table[oldest]
    table[key] = value
