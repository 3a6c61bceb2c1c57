"""What a rule says of one series. Alarms that overlap in time make one incident."""

from typing import NamedTuple

from tbwatch.analysis.incidents.columns import Column
from tbwatch.verdict import Kind


class Alarm(NamedTuple):
    row: int  # Of the point that settled it.
    kind: Kind
    tag: str
    time: float  # Of that point.
    since: float = 0.0
    step: int = 0
    message: str = ""  # With none, it says that the series' last alarm is over.


def alarm(kind: Kind, column: Column, at: int, since: float = 0.0, step: int = 0, message: str = "") -> Alarm:
    return Alarm(column.rows[at], kind, column.tag, column.times[at], since, step, message)


def figure(value: float) -> str:
    """Short enough for a phone."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
