"""What the table knows of one run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tbwatch.model import HparamValue
from tbwatch.verdict import Incident, RunState

LEVELS = 8


class Figures(NamedTuple):
    """Of one curve. `min` and `max` pass over NaN, and are NaN only if every point is."""

    last: float  # At its highest step.
    min: float
    max: float


class Row(NamedTuple):
    source: str
    run: str
    labels: Mapping[str, str]
    state: RunState | None  # None if no watcher has judged it.
    reason: str | None
    step: int | None
    last_write: float | None
    incidents: Sequence[Incident]
    hparams: Mapping[str, HparamValue]
    figures: Mapping[str, Figures]  # By tag. Those of its folders are among them.
    trends: Mapping[str, bytes] = {}  # Each curve's shape, in heights below LEVELS, which marks NaN.
